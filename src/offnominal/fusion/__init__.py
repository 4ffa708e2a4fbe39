"""Calibration, aggregation trees and the search for them."""
