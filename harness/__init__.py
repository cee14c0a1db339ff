"""gateclock: a verification harness for training engines.

Every import of the package runs this file, the pytest plug-in's too, so the names load on first use.
`__init__.pyi` lists them.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
