"""What `--demonstrations` names: controllers, files of episodes, and the network that is cloned from them."""
