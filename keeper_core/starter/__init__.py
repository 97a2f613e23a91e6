"""A first config: drafted from the user's choices or from another tool's file, and written once."""

from keeper_core.starter.draft import Draft, require_absent
from keeper_core.starter.importing import import_script_config
from keeper_core.starter.survey import Survey, survey

__all__ = ["Draft", "Survey", "import_script_config", "require_absent", "survey"]
