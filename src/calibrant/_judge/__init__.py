"""Asking a judge: its settings, and a back end for each way to reach one."""
