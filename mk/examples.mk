# The examples. They use only the installed headers.

$(BUILD)/bin/example-minimal: $(call objects,examples/minimal.c) $(LIBEM)
	$(call link)

PRODUCTS += $(BUILD)/bin/example-minimal
