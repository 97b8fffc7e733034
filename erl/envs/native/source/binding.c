// The functions that an environment's library exports. The compiler includes the environment's file first.
#include "erl_env.h"

#if defined(_WIN32)
#define ERL_EXPORT __declspec(dllexport)
#else
#define ERL_EXPORT __attribute__((visibility("default")))
#endif

_Static_assert(sizeof(struct Env) > 0, "define `struct Env { ... };` with at least one member");
_Static_assert(_Alignof(struct Env) <= 64, "`struct Env` may be aligned to at most 64 bytes");

ERL_EXPORT long long erl_export_size(void) { return sizeof(struct Env); }

ERL_EXPORT void erl_export_setup(Env *erl_env, ErlSetup *erl_setup) { env_setup(erl_env, erl_setup); }

ERL_EXPORT void erl_export_reset(Env *erl_env, ErlRandom *erl_random, float *erl_observation) {
    env_reset(erl_env, erl_random);
    env_observe(erl_env, erl_observation);
}

ERL_EXPORT void erl_export_step(Env *erl_env, const float *erl_action, ErlRandom *erl_random,
                                float *erl_observation, ErlStep *erl_result) {
    *erl_result = env_step(erl_env, erl_action, erl_random);
    env_observe(erl_env, erl_observation);
}
