"""An example plugin. tell imports a plugin's submodules, which registers their parts."""
