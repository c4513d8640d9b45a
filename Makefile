# Short names for the tasks of make.py. `make test EXTRAS=` leaves out the three plugins' libraries,
# and skips their tests.
PYTHON ?= python3
EXTRAS ?= all

.PHONY: demo quick test lint lowest wheels

demo quick test lint lowest wheels:
	$(PYTHON) make.py $@ --extras $(EXTRAS)
