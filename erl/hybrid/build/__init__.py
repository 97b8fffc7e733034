"""From a config to the parts of a hybrid run. Whatever can be wrong with a config is found here."""
