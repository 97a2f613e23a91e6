"""The config: its schema, how it is read, and what it means for one session."""

from keeper_core.config.files import Config, default_config_path, load_config
from keeper_core.config.keys import normal_key
from keeper_core.config.rules import Rules

__all__ = ["Config", "Rules", "default_config_path", "load_config", "normal_key"]
