"""Agents and clients of agent frameworks. Each runs in the environment that its name begins with."""
