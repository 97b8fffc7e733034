"""Makes any task a slow simulator that waits, as one behind a socket does."""

import time
from typing import Any

import gymnasium

STEP_SECONDS = 0.01


class Slowed(gymnasium.Wrapper[Any, Any, Any, Any]):
    def step(self, action: Any) -> Any:
        time.sleep(STEP_SECONDS)
        return self.env.step(action)
