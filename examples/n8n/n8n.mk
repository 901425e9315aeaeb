# Opt-in checks against real programs. The first run installs them under .tools/.
.PHONY: n8n inspector

n8n: $(INSTALLED)
	examples/n8n/install.sh n8n
	$(BIN)/pytest -q tests/compiler/export/with_n8n.py

inspector: $(INSTALLED)
	examples/n8n/install.sh inspector
	$(BIN)/pytest -q tests/gateway/mcp/with_inspector.py
