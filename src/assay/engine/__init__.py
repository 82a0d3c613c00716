"""Runs workflows, records every request in a journal, and keeps spending under a cap.

Imports point down this list:

    subruns, lab, execution    run plans: a command's session, and each run's steps
    planning/   dispatch/      what is still to do and its estimate; sending requests
    journal/                   the tables and their queries
    workflows/                 what the author of a workflow sees
    spending/   failures       the cap and the bill; how a step can fail

One `run.ask` goes from `Run` (workflows/workflow.py) to `Execution` (execution.py), which replays it if it can, and
then to `Dispatcher` (dispatch/dispatcher.py), which finds its reply in the journal (journal/calls.py) or buys it.
"""
