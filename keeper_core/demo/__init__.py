"""A stand-in Gateway that speaks OpenClaw 2026.9.6's protocol on loopback, and sessions to try it on."""

from keeper_core.demo.launch import Demo, open_demo, running_demo
from keeper_core.demo.server import DemoGateway

__all__ = ["Demo", "DemoGateway", "open_demo", "running_demo"]
