"""The dashboard: a folder for each tab, the dialogs, and the widgets that they share."""
