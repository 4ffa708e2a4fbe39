"""A model beside a running plant: sources, durable state, the alarm life cycle, outputs and the dashboard."""

import logging

log = logging.getLogger("offnominal.live")
