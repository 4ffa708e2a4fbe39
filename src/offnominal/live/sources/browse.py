"""Finding a model's tags in an OPC UA server's address space."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from asyncua import Client, Node, ua

from offnominal.data.schema import by_fold
from offnominal.words import folded

MOST_NODES = 200_000
_NODES_PER_REQUEST = 100
_SERVER = ua.NodeId(ua.Int32(ua.ObjectIds.Server))


async def find_tags(client: Client, tags: Sequence[str], root: str) -> tuple[dict[str, Node], list[str]]:
    """The variable for each tag that exactly one variable under `root` is named for, and the tags that several are."""
    below = tuple(filter(None, root.split("/")))
    wanted, loosely = set(tags), by_fold(tuple(tags))
    exact, loose = defaultdict[str, list[Node]](list), defaultdict[str, list[Node]](list)  # loose: in another case
    level: list[tuple[Node, tuple[str, ...]]] = [(client.nodes.objects, ())]
    seen = {_SERVER}
    while level:
        parents, level = level, []
        for first in range(0, len(parents), _NODES_PER_REQUEST):
            group = parents[first : first + _NODES_PER_REQUEST]
            for (_, above), children in zip(group, await _children(client, [node for node, _ in group])):
                for child in children:
                    path = (*above, child.BrowseName.Name or "")
                    identity = ua.NodeId(child.NodeId.Identifier, child.NodeId.NamespaceIndex)
                    if identity in seen or path[: len(below)] != below[: len(path)]:
                        continue
                    seen.add(identity)
                    level.append((node := client.get_node(identity), path))
                    if child.NodeClass == ua.NodeClass.Variable:
                        names = set(_names(identity, child.DisplayName.Text or "", path))
                        for tag in wanted & names:
                            exact[tag].append(node)
                        for tag in filter(None, {loosely.get(folded(name)) for name in names - wanted}):
                            loose[tag].append(node)
            if len(seen) > MOST_NODES:
                raise LookupError(f"the server has over {MOST_NODES:,} nodes; name a folder with ?root=PATH")
    found = loose | exact
    single = {tag: nodes[0] for tag, nodes in found.items() if len(nodes) == 1}
    return single, [tag for tag in found if tag not in single]


async def _children(client: Client, nodes: list[Node]) -> list[list[ua.ReferenceDescription]]:
    # Client.browse_nodes would also follow references to types, and upward.
    requests = [
        ua.BrowseDescription(
            NodeId=node.nodeid,
            BrowseDirection=ua.BrowseDirection.Forward,
            ReferenceTypeId=ua.NodeId(ua.Int32(ua.ObjectIds.HierarchicalReferences)),
            IncludeSubtypes=True,
            NodeClassMask=ua.NodeClass.Object | ua.NodeClass.Variable,
            ResultMask=ua.BrowseResultMask.All,
        )
        for node in nodes
    ]
    results = await client.uaclient.browse(ua.BrowseParameters(NodesToBrowse=requests))
    return [
        await node.get_children_descriptions() if result.ContinuationPoint else result.References
        for node, result in zip(nodes, results)
    ]


def _names(identity: ua.NodeId, shown: str, path: tuple[str, ...]) -> Iterator[str]:
    """What a historian may have called this variable."""
    yield from (identity.to_string(), shown)
    if isinstance(identity.Identifier, str):
        yield identity.Identifier
    yield from (joint.join(path[first:]) for first in range(len(path)) for joint in "./")
