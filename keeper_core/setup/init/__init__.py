"""A first config: drafted from the user's choices or from another tool's file, and written once."""

from keeper_core.setup.init.draft import Draft, require_absent
from keeper_core.setup.init.importing import import_script_config
from keeper_core.setup.init.survey import Survey, survey

__all__ = ["Draft", "Survey", "import_script_config", "require_absent", "survey"]
