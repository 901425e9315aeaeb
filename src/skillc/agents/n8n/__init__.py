"""The n8n export: a package of declarative nodes, and workflows of built-in ones."""
