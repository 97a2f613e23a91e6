"""Getting the keeper going: a first config, the checks of `doctor`, and a service."""
