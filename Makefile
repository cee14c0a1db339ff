PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
READY := .venv/ready
# The tests start hundreds of processes, which would otherwise each compile the package.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup equivalence test suite quick lint types schema mutation bench survey

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@

equivalence: $(READY)
	$(BIN)/pytest -m equivalence

test: $(READY)
	$(MAKE) --jobs 2 lint suite

suite: $(READY)
	$(BIN)/pytest -n 2 --dist worksteal -m 'not exhaustive'

quick: $(READY)
	$(BIN)/pytest -n 2 --dist worksteal -m 'not slow and not equivalence'

lint: $(READY) types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy and import-linter cannot see through an editable install, so they get the installed layout as links.
types:
	@tree=$$(mktemp -d) && trap 'rm -rf $$tree' EXIT && mkdir $$tree/gateclock && cd $$tree && \
	ln -s $(CURDIR)/harness/* $(addprefix $(CURDIR)/,studies properties certificates engines models support) gateclock && \
	$(BIN)/mypy --config-file $(CURDIR)/pyproject.toml --cache-dir $(CURDIR)/.mypy_cache -p gateclock && \
	$(BIN)/lint-imports $(CURDIR)/pyproject.toml --no-cache

schema: $(READY)
	$(BIN)/python tests/checking/schema.py > docs/certificate.schema.json

mutation: $(READY)
	$(BIN)/pytest -n 2 --dist worksteal -m exhaustive
	$(BIN)/python -m tests.mutation.pairs; pairs=$$?; $(BIN)/python -m tests.mutation && exit $$pairs

bench: $(READY)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python -m benchmarks

# The survey has an environment of its own, and Liger-Kernel comes in two versions. timm would bring torchvision,
# and Keras would bring h5py, which has no wheel for Python 3.15. Their optimizers use neither.
survey/.venv/ready: survey/requirements.txt pyproject.toml
	test -d survey/.venv || $(PYTHON) -m venv survey/.venv
	survey/.venv/bin/pip install --quiet --requirement survey/requirements.txt --editable .
	survey/.venv/bin/pip install --quiet --no-deps keras==3.16.0 timm==1.1.0
	for version in 0.6.4 0.8.7; do survey/.venv/bin/pip install --quiet --no-deps --upgrade \
		--target survey/.venv/liger-$$version liger-kernel==$$version || exit; done
	touch $@

survey: survey/.venv/ready
	survey/.venv/bin/python -m survey
