// The library's entry points. It calls no other library, allocates nothing and has no global state.
#include "acting.h"
#include "discrete_sac.h"
#include "dqn.h"
#include "lanes.h"
#include "platform.h"
#include "sac.h"
#include "td3.h"
#include "xqc.h"

enum { ROWS_PER_PANEL = (sizeof(Panel) + sizeof(Row) - 1) / sizeof(Row) };

INLINE Int panel_count(const Training *train) { return (train->sizes.batch + PANEL - 1) / PANEL; }

FUNCTION Panel *make_panels(const Training *train, Arena *arena) {
    Int count = panel_count(train), input_size = train->sizes.observation_size + train->sizes.action_size;
    Panel *panels = (Panel *)allocate(arena, count * ROWS_PER_PANEL);
    // All panels share these, since a panel is done with its next observations before the next one is loaded.
    Row *next_inputs = allocate(arena, input_size);
    for (Int i = 0; i < input_size; i++) next_inputs[i] = 0;
    for (Int index = 0; index < count; index++) {
        Panel *panel = panels + index;
        panel->first = index * PANEL;
        panel->count = min_int(PANEL, train->sizes.batch - panel->first);
        panel->returns = panel->discounts = panel->weights = panel->mean_weights = 0;
        for (Int lane = 0; lane < panel->count; lane++)
            ((float *)&panel->mean_weights)[lane] = 1.f / train->sizes.batch;
        panel->next_inputs = next_inputs;
        panel->inputs = allocate(arena, input_size);
        for (Int i = 0; i < input_size; i++) panel->inputs[i] = 0;
    }
    return panels;
}

FUNCTION void take_updates(Training *train, Update *update) {
    Arena arena = train->arena;
    Panel *panels = make_panels(train, &arena);
    if (!train->prepared.inputs) {
        find_own_rows(&train->replay);
        sample_next_rows(train, train->start, 0);
    }
    for (Int number = train->start; number < train->stop; number++) {
        for (Int index = 0; index < panel_count(train); index++) panels[index].update = number;
        train->report = (Report){0, 0, 0};
        update(train, arena, panels, panel_count(train));
    }
}

// Returns whether the learner's numbers are all still finite.
FUNCTION int run(Training *train, Update *update) {
    Bits mode = float_mode();
    set_float_mode(mode | FLUSH_DENORMALS);
    take_updates(train, update);
    set_float_mode(mode);
    return is_finite(&train->actor) && is_finite(&train->critic) && is_finite(&train->log_alpha);
}

// The size of the arena: the panels, a pass of each network, a transposed block and arrays over the outputs.
EXPORT Int scratch_rows(const Training *train) {
    Int input_size = train->sizes.observation_size + train->sizes.action_size;
    Int outputs = train->actor.widths[train->actor.layers];
    Int panels = panel_count(train) * (ROWS_PER_PANEL + input_size) + input_size;
    if (train->support) panels += (panel_count(train) + 1) * support_of(train).atoms;
    return panels + unit_count(&train->actor) + unit_count(&train->critic) + PANEL + 6 * outputs;
}

EXPORT int sac(Training *train) { return run(train, sac_update); }
EXPORT int xqc(Training *train) { return run(train, xqc_update); }
EXPORT int td3(Training *train) { return run(train, td3_update); }
EXPORT int discrete_sac(Training *train) { return run(train, discrete_sac_update); }
EXPORT int dqn(Training *train) { return run(train, dqn_update); }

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
