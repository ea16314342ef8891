"""The hierarchy above the types, as a graph."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from urban_bayes.errors import InputError, listing, require
from urban_bayes.io.columns import as_list
from urban_bayes.io.values import fold

Hierarchy: TypeAlias = pd.DataFrame | Mapping[str, str | Sequence[str]]
# (child, parent). A node is "level: name", so that a name can recur on two levels.
Edges = tuple[tuple[str, str], ...]
MOST_NODES = 5000


def hierarchy_edges(hierarchy: Hierarchy, types: Sequence[str]) -> Edges:
    """Read a table with a column for each level, from the top down to `type`, or a mapping to parents.

    In a mapping, a key that names a type is that type, and a parent is always a group. So a type may have the
    same name as its group. Branches that lead to none of the city's types are dropped.
    """
    import networkx as nx

    graph, leaves = nx.DiGraph(), {fold(name): f"type: {name}" for name in types}
    if isinstance(hierarchy, pd.DataFrame):
        require(
            "type" in hierarchy and hierarchy.shape[1] > 1,
            "A hierarchy's table needs a type column, and one for each level above it.",
        )
        levels = [name for name in hierarchy.columns[::-1] if name != "type"]
        for kind, *above in hierarchy[["type", *levels]].drop_duplicates().itertuples(index=False):
            path = [f"{level}: {fold(name)}" for level, name in zip(levels, above, strict=True) if pd.notna(name)]
            nx.add_path(graph, [leaves.get(fold(kind), f"type: {kind}"), *path])
    else:
        groups = {
            fold(parent)
            for child, parents in hierarchy.items()
            for parent in as_list(parents)
            if fold(parent) != fold(child)
        }
        for child, parents in hierarchy.items():
            for parent in (f"group: {fold(each)}" for each in as_list(parents)):
                if fold(child) in leaves:
                    graph.add_edge(leaves[fold(child)], parent)
                if fold(child) not in leaves or (fold(child) in groups and parent != f"group: {fold(child)}"):
                    graph.add_edge(f"group: {fold(child)}", parent)
    if not nx.is_directed_acyclic_graph(graph):
        cycle = [child.split(": ", 1)[1] for child, _ in nx.find_cycle(graph)]
        raise InputError(f"The hierarchy has a cycle: {' > '.join([*cycle, cycle[0]])}.")
    used = set(leaves.values()) & set(graph)
    require(used, f"The hierarchy names none of the city's types, which are {listing(types)}.")
    used = used.union(*(nx.descendants(graph, leaf) for leaf in used))
    require(len(used) <= MOST_NODES, f"The hierarchy has {len(used):,} nodes, and the limit is {MOST_NODES:,}.")
    return tuple(sorted(graph.subgraph(used).edges))


def ancestry(edges: Edges, types: Sequence[str]) -> np.ndarray:
    """Return (type, group): how much of each type belongs to each group that holds at least two types.

    A node with two parents belongs half to each.
    """
    nodes = {
        node: at
        for at, node in enumerate(
            dict.fromkeys([*(f"type: {name}" for name in types), *(parent for _, parent in edges)])
        )
    }
    step = np.zeros((len(nodes), len(nodes)))
    for child, parent in edges:
        step[nodes[child], nodes[parent]] = 1
    step /= np.maximum(step.sum(axis=1, keepdims=True), 1)
    total = reached = step[: len(types)]
    while (reached := reached @ step).any():
        total = total + reached
    return total[:, np.count_nonzero(total, axis=0) >= 2]
