"""The main window and its parts: menus, tabs, panel area, control, message and status bars."""
