"""The shape of the source. `make lint` checks the order of the packages; this looks inside them."""

from graphlib import TopologicalSorter

import grimp


def test_no_module_is_in_an_import_cycle():
    """Imports inside functions, and those for annotations alone, count too."""
    graph = grimp.build_graph("kaiki", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # a CycleError names the modules
    assert order.index("kaiki.summary.summary") < order.index("kaiki.fitting")
