// The library's entry points. It calls no other library, allocates nothing and has no global state.
#include "acting.h"
#include "discrete_sac.h"
#include "dqn.h"
#include "lanes.h"
#include "platform.h"
#include "sac.h"
#include "td3.h"

enum { ROWS_PER_PANEL = (sizeof(Panel) + sizeof(Row) - 1) / sizeof(Row) };

INLINE Int panel_count(const Burst *burst) { return (burst->sizes.batch + PANEL - 1) / PANEL; }

FUNCTION Panel *make_panels(const Burst *burst, Arena *arena) {
    Int count = panel_count(burst), input_size = burst->sizes.observation_size + burst->sizes.action_size;
    Panel *panels = (Panel *)allocate(arena, count * ROWS_PER_PANEL);
    // All panels share these, since a panel is done with its next observations before the next one is loaded.
    Row *next_inputs = allocate(arena, input_size);
    for (Int i = 0; i < input_size; i++) next_inputs[i] = 0;
    for (Int index = 0; index < count; index++) {
        Panel *panel = panels + index;
        panel->first = index * PANEL;
        panel->count = min_int(PANEL, burst->sizes.batch - panel->first);
        panel->returns = panel->discounts = panel->weights = panel->mean_weights = 0;
        for (Int lane = 0; lane < panel->count; lane++)
            ((float *)&panel->mean_weights)[lane] = 1.f / burst->sizes.batch;
        panel->next_inputs = next_inputs;
        panel->inputs = allocate(arena, input_size);
        for (Int i = 0; i < input_size; i++) panel->inputs[i] = 0;
    }
    return panels;
}

FUNCTION void take_updates(Burst *burst, Update *update) {
    Arena arena = burst->arena;
    Panel *panels = make_panels(burst, &arena);
    if (!burst->prepared.inputs) {
        find_own_rows(&burst->replay);
        sample_next_rows(burst, burst->start, 0);
    }
    for (Int number = burst->start; number < burst->stop; number++) {
        for (Int index = 0; index < panel_count(burst); index++) panels[index].update = number;
        burst->report = (Report){0, 0, 0};
        update(burst, arena, panels, panel_count(burst));
    }
}

// Returns whether the learner's numbers are all still finite.
FUNCTION int run(Burst *burst, Update *update) {
    Bits mode = float_mode();
    set_float_mode(mode | FLUSH_DENORMALS);
    take_updates(burst, update);
    set_float_mode(mode);
    return is_finite(&burst->actor) && is_finite(&burst->critic) && is_finite(&burst->log_alpha);
}

// The size of the arena: the panels, a pass of each network, a transposed block and arrays over the outputs.
EXPORT Int scratch_rows(const Burst *burst) {
    Int input_size = burst->sizes.observation_size + burst->sizes.action_size;
    Int outputs = burst->actor.widths[burst->actor.layers];
    Int panels = panel_count(burst) * (ROWS_PER_PANEL + input_size) + input_size;
    return panels + unit_count(&burst->actor) + unit_count(&burst->critic) + PANEL + 6 * outputs;
}

EXPORT int sac(Burst *burst) { return run(burst, sac_update); }
EXPORT int td3(Burst *burst) { return run(burst, td3_update); }
EXPORT int discrete_sac(Burst *burst) { return run(burst, discrete_sac_update); }
EXPORT int dqn(Burst *burst) { return run(burst, dqn_update); }

EXPORT int act(Player *player) {
    Bits mode = float_mode();
    set_float_mode(mode | FLUSH_DENORMALS);
    int result = take_action(player, 0);
    set_float_mode(mode);
    return result;
}

EXPORT int act_in_lanes(Lanes *lanes) {
    Bits mode = float_mode();
    set_float_mode(mode | FLUSH_DENORMALS);
    int faults = take_actions(lanes);
    set_float_mode(mode);
    return faults;
}
