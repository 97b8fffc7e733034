"""What the comparisons with other libraries and with the first release share. They need Linux.

An arm is one side of a comparison, in a process of its own. Its module offers `Updates`, whose `take`
makes updates from a full buffer, and perhaps `Training`, whose `until` trains one SAC on a task.
"""
