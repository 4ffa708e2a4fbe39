"""Compiled local search over trees. Nodes are computed here for many rows at once, in single precision.

A tree is two arrays over slots, the detectors' first: `parents`, and `functions`. `values` has a row for each detector
and two for each other slot, so that a rejected move leaves the current tree's values alone.
"""

import numpy as np

from offnominal.arrays import Array, kernel, vector_kernel
from offnominal.fusion.nodes import MAX, MEAN, MIN, NEGOTIATE, STUBBORNNESS

ABSTAINS = -1.0
TOP, FREE = -1, -2  # the parent of the root, and of a slot that is not in use
CHUNK = 512  # rows judged between two chances to give a move up
_ZERO, _ONE = np.float32(0), np.float32(1)
_SERIES = tuple(np.float32(STUBBORNNESS / 8 / term) for term in range(7, 0, -1))


@vector_kernel
def fill(function: int, children: Array, values: Array, place: int, first: int, stop: int, spare: Array) -> None:
    """Set `values[place, first:stop]` to a node's probability. `children` are rows of `values`."""
    rows = stop - first
    out = values[place, first:stop]
    blends = function in (MEAN, NEGOTIATE)
    for row in range(rows):
        out[row], spare[row] = (_ZERO if blends else -_ONE), _ZERO
    for child in children:
        offers = values[child, first:stop]
        if function == MAX:
            for row in range(rows):
                out[row] = offers[row] if offers[row] > out[row] else out[row]
        elif function == MIN:
            for row in range(rows):
                out[row] = offers[row] if (out[row] < 0) | (0 <= offers[row] < out[row]) else out[row]
        elif function == MEAN:
            for row in range(rows):
                weight = _ONE if offers[row] >= 0 else _ZERO
                out[row] += weight * offers[row]
                spare[row] += weight
        elif function == NEGOTIATE:
            for row in range(rows):
                weight = _ONE  # exp() by its series, which vectorises
                for term in _SERIES:
                    weight = _ONE + weight * term * offers[row]
                weight *= weight
                weight *= weight
                weight = weight * weight if offers[row] >= 0 else _ZERO
                out[row] += weight * offers[row]
                spare[row] += weight
        else:
            for other in children:
                rivals = values[other, first:stop]
                for row in range(rows):
                    spare[row] += _ZERO if rivals[row] < 0 else _ONE if rivals[row] >= offers[row] else -_ONE
            for row in range(rows):
                out[row] = offers[row] if (spare[row] > 0) & (offers[row] > out[row]) else out[row]
                spare[row] = _ZERO
    if blends:
        for row in range(rows):
            out[row] = out[row] / spare[row] if spare[row] > 0 else -_ONE


@vector_kernel
def price(root: Array, stakes: Array, threshold: float, blur: float, spare: Array) -> tuple[float, float]:
    """What the alarms cost against never alarming: exactly, and with the threshold blurred.

    `stakes` is the cost of an alarm in each case, negative for an anomaly. A case has an equal number of rows, and
    alarms if any of them does.
    """
    size = len(root) // len(stakes)
    if size > 1:
        for case in range(len(stakes)):
            spare[case] = root[case * size]
            for row in range(case * size + 1, (case + 1) * size):
                spare[case] = max(spare[case], root[row])
        root = spare
    exact = blurred = _ZERO
    limit, width = np.float32(threshold), np.float32(blur**2 + 1e-30)
    for case in range(len(stakes)):
        over = root[case] - limit
        exact += stakes[case] if over > 0 else _ZERO
        wrong = _ONE + (over if stakes[case] > 0 else -over) / np.sqrt(over * over + width)
        blurred += abs(stakes[case]) * wrong * wrong
    return float(exact), float(blurred) / 4


@kernel
def _under(parents: Array, slot: int, ancestor: int) -> bool:
    while slot >= 0 and slot != ancestor:
        slot = parents[slot]
    return slot == ancestor


@kernel
def _depth(parents: Array) -> int:
    deepest = 0
    for slot in range(len(parents) // 2):
        depth = 0
        while parents[slot] >= 0:
            slot, depth = parents[slot], depth + 1
        deepest = max(deepest, depth)
    return deepest


@kernel
def _dissolve(parents: Array, node: int) -> None:
    for slot in range(len(parents)):
        if parents[slot] == node:
            parents[slot] = parents[node]
    parents[node] = FREE


@kernel
def _move(parents: Array, functions: Array, allowed: Array, draws: Array) -> None:
    """Change the tree by one move, chosen by four uniform draws. One that makes no sense changes nothing."""
    leaves = len(parents) // 2
    used = [slot for slot in range(len(parents)) if parents[slot] != FREE]
    one, other = used[int(draws[1] * len(used))], used[int(draws[2] * len(used))]
    node, function = used[leaves + int(draws[2] * (len(used) - leaves))], allowed[int(draws[3] * len(allowed))]
    if draws[0] < 0.07:
        functions[node] = function
    elif draws[0] < 0.09:
        functions[node] = function
        for slot in used[leaves:]:
            if slot != node and _under(parents, slot, node):
                _dissolve(parents, slot)
    elif draws[0] < 0.12:
        if parents[node] != TOP:
            _dissolve(parents, node)
    elif draws[0] < 0.55:
        if not _under(parents, node, one):
            parents[one] = node
    elif _under(parents, other, one):
        return
    elif draws[0] < 0.85:
        new = leaves
        while parents[new] != FREE:
            new += 1
        parents[new], functions[new] = parents[other], function
        parents[one] = parents[other] = new
    elif not _under(parents, one, other):
        parents[one], parents[other] = parents[other], parents[one]
    children = np.zeros(len(parents), np.int64)
    for parent in parents:
        children[max(parent, 0)] += 1
    for node in range(leaves, len(parents)):
        if parents[node] != FREE and children[node] == 1:
            _dissolve(parents, node)
    for node in range(leaves, len(parents)):
        if parents[node] >= 0 and functions[node] in (MAX, MIN) and functions[node] == functions[parents[node]]:
            _dissolve(parents, node)


@kernel
def _changed(parents: Array, functions: Array, old_parents: Array, old_functions: Array) -> list[int]:
    """The nodes whose values a move may have changed, children first."""
    heights = np.zeros(len(parents), np.int64)
    for slot in range(len(parents)):
        moved = parents[slot] != old_parents[slot]
        renamed = functions[slot] != old_functions[slot]
        for node in (parents[slot] if moved else -1, old_parents[slot] if moved else -1, slot if renamed else -1):
            while node >= 0 and parents[node] == FREE:
                node = old_parents[node]
            height = 1
            while node >= 0 and heights[node] < height:
                heights[node], node, height = height, parents[node], height + 1
    nodes = [slot for slot in range(len(parents)) if heights[slot]]
    for done in range(len(nodes)):
        for place in range(done, 0, -1):
            if heights[nodes[place]] < heights[nodes[place - 1]]:
                nodes[place], nodes[place - 1] = nodes[place - 1], nodes[place]
    return nodes


@kernel
def walk(
    tree: Array, best: Array, values: Array, stakes: Array, allowed: Array, draws: Array, settings: tuple[float, ...]
) -> int:
    """Try a move for each row of `draws`, from `tree` (parents, functions), and return how many trees were priced.

    `tree` is left where the walk ends, and `best` as the cheapest that it met.
    """
    threshold, blur, hot, cold, node_cost, budget, pinned, deepest = settings
    slots, rows = tree.shape[1], values.shape[1]
    leaves, size, chunks = slots // 2, rows // len(stakes), -(-rows // CHUNK)
    places, children, firsts = np.arange(slots), np.empty(slots, np.int64), np.zeros(slots + 1, np.int64)
    costs, new_costs, spare = np.zeros(chunks), np.zeros(chunks), np.empty(CHUNK, np.float32)
    new, least, tried, work, count = tree.copy(), (np.inf, 0, 0.0), 0, 0.0, 0
    for slot in range(slots):
        tree[0, slot] = FREE  # so that the first turn computes every node
    for turn in range(len(draws)):
        progress = max(turn / len(draws), work / budget)
        if progress >= 1:
            break
        if turn:
            new = tree.copy()
            _move(new[0], new[1], allowed, draws[turn])
        nodes = _changed(new[0], new[1], tree[0], tree[1])
        if not nodes or (pinned and new[1, nodes[-1]] != MAX) or _depth(new[0]) > deepest:
            continue
        tried += 1
        new_places, new_count = places.copy(), 0
        for step, node in enumerate(nodes):
            new_places[node] = node + leaves if places[node] == node else node
            firsts[step + 1] = firsts[step]
            for slot in range(slots):
                if new[0, slot] == node:
                    children[firsts[step + 1]] = new_places[slot]
                    firsts[step + 1] += 1
        for slot in range(leaves, slots):
            new_count += new[0, slot] != FREE
        heat = hot * (cold / hot) ** progress if hot else 0.0
        bearable = -heat * np.log(1 - draws[turn, 4]) - node_cost * (new_count - count) if turn else np.inf
        exact = blurred = rise = squares = 0.0
        for done in range(1, chunks + 1):
            chunk = (turn + done) % chunks
            first, stop = chunk * CHUNK, min((chunk + 1) * CHUNK, rows)
            for step, node in enumerate(nodes):
                fill(
                    new[1, node],
                    children[firsts[step] : firsts[step + 1]],
                    values,
                    new_places[node],
                    first,
                    stop,
                    spare,
                )
            root = values[new_places[nodes[-1]], first:stop]
            cost, new_costs[chunk] = price(root, stakes[first // size : stop // size], threshold, blur, spare)
            change = new_costs[chunk] - costs[chunk]
            exact, blurred, rise, squares = exact + cost, blurred + new_costs[chunk], rise + change, squares + change**2
            work += (stop - first) * (firsts[len(nodes)] + 2 * len(nodes))
            # The rows are shuffled, so a move that is plainly bad on the first few chunks is bad.
            doubt = np.sqrt(max(squares - rise**2 / done, 0.0)) * (1.5 + 6 / done)
            if 2 <= done < chunks and rise - doubt > bearable * done / chunks:
                break
        else:
            if (exact, new_count, blurred) < least:
                least = (exact, new_count, blurred)
                for slot in range(slots):
                    best[0, slot], best[1, slot] = new[0, slot], new[1, slot]
            if rise < bearable:
                places, count, costs, new_costs = new_places, new_count, new_costs, costs
                for slot in range(slots):
                    tree[0, slot], tree[1, slot] = new[0, slot], new[1, slot]
    return tried
