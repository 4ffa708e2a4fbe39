"""A local OPC UA server that shows the rows of a frame as a plant's tags."""

import logging
import math
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Self

from asyncua import Server, ua


class PlantServer:
    def __init__(self, tags: Sequence[str], port: int = 0) -> None:
        logging.getLogger("asyncua").setLevel(logging.CRITICAL)
        self.server = Server()
        self.server.set_endpoint(f"opc.tcp://127.0.0.1:{port}")
        self.server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
        self._tags = tags
        self._nodes: dict[str, ua.NodeId] = {}

    @property
    def address(self) -> str:
        return f"opc.tcp://127.0.0.1:{self.server.bserver.port}"  # type: ignore[union-attr]

    async def __aenter__(self) -> Self:
        await self.server.init()
        space = await self.server.register_namespace("urn:offnominal:plant")
        plant = await self.server.nodes.objects.add_object(space, "Plant")
        for tag in self._tags:
            self._nodes[tag] = (await plant.add_variable(space, tag, 0.0)).nodeid
        await self.show(datetime.now(), dict.fromkeys(self._tags, math.nan))
        await self.server.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.server.stop()

    async def show(self, moment: datetime, readings: Mapping[str, float]) -> None:
        """A time without a zone is this machine's, and NaN is a reading of bad quality."""
        for tag, reading in readings.items():
            status = ua.StatusCode(ua.StatusCodes.Good if reading == reading else ua.StatusCodes.BadSensorFailure)
            sample = ua.DataValue(
                ua.Variant(float(reading), ua.VariantType.Double),
                StatusCode=status,
                SourceTimestamp=moment.astimezone(UTC),
            )
            await self.server.write_attribute_value(self._nodes[tag], sample)
