// The library's entry points. It calls no other library, allocates nothing and has no global state.
#include "acting.h"
#include "discrete_sac.h"
#include "dqn.h"
#include "sac.h"
#include "td3.h"

#define EXPORT __attribute__((visibility("default")))

// A dead unit's moments decay into denormal numbers, which many processors are slow at.
#if defined(__x86_64__)
enum { FLUSH_DENORMALS = 0x8040 };
INLINE Bits float_mode(void) { return __builtin_ia32_stmxcsr(); }
INLINE void set_float_mode(Bits mode) { __builtin_ia32_ldmxcsr(mode); }
#elif defined(__aarch64__)
enum { FLUSH_DENORMALS = 1 << 24 };
INLINE Bits float_mode(void) { return __builtin_arm_rsr64("fpcr"); }
INLINE void set_float_mode(Bits mode) { __builtin_arm_wsr64("fpcr", mode); }
#else
enum { FLUSH_DENORMALS = 0 };
INLINE Bits float_mode(void) { return 0; }
INLINE void set_float_mode(Bits mode) { (void)mode; }
#endif

enum { ROWS_PER_PANEL = (sizeof(Panel) + sizeof(Row) - 1) / sizeof(Row) };

INLINE Int panel_count(const Burst *burst) { return (burst->sizes.batch + PANEL - 1) / PANEL; }

FUNCTION Panel *make_panels(const Burst *burst, Arena *arena) {
    Int count = panel_count(burst), given = burst->sizes.observed + burst->sizes.acted;
    Panel *panels = (Panel *)take(arena, count * ROWS_PER_PANEL);
    // A panel's next observations have served before the next panel is loaded.
    Row *later = take(arena, given);
    for (Int i = 0; i < given; i++) later[i] = 0;
    for (Int index = 0; index < count; index++) {
        Panel *panel = panels + index;
        panel->first = index * PANEL;
        panel->count = fewer(PANEL, burst->sizes.batch - panel->first);
        panel->returns = panel->discounts = panel->weights = panel->shares = 0;
        for (Int lane = 0; lane < panel->count; lane++)
            ((float *)&panel->shares)[lane] = 1.f / burst->sizes.batch;
        panel->later = later;
        panel->now = take(arena, given);
        for (Int i = 0; i < given; i++) panel->now[i] = 0;
    }
    return panels;
}

FUNCTION void take_updates(Burst *burst, Update *update) {
    Arena arena = burst->arena;
    Panel *panels = make_panels(burst, &arena);
    if (!burst->prepared.inputs) {
        find_own_rows(&burst->replay);
        look_ahead(burst, burst->start, 0);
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
    Int given = burst->sizes.observed + burst->sizes.acted;
    Int outputs = burst->actor.widths[burst->actor.layers];
    Int panels = panel_count(burst) * (ROWS_PER_PANEL + given) + given;
    return panels + unit_count(&burst->actor) + unit_count(&burst->critic) + PANEL + 6 * outputs;
}

EXPORT int sac(Burst *burst) { return run(burst, sac_update); }
EXPORT int td3(Burst *burst) { return run(burst, td3_update); }
EXPORT int discrete_sac(Burst *burst) { return run(burst, discrete_sac_update); }
EXPORT int dqn(Burst *burst) { return run(burst, dqn_update); }

EXPORT int act(Player *player) {
    Bits mode = float_mode();
    set_float_mode(mode | FLUSH_DENORMALS);
    int result = take_action(player);
    set_float_mode(mode);
    return result;
}
