"""Has a deepagents agent do a task in a sandbox.

pip install './bridges/python[deepagents]'
python examples/deepagents-python/agent.py PROVIDER:MODEL "Find the 1,000th prime."
"""

import sys

from deepagents import create_deep_agent
from langchain_core.language_models import BaseChatModel

from tiffin.deepagents import TiffinBackend


def solve(model: str | BaseChatModel, task: str) -> str:
    with TiffinBackend.create() as backend:
        agent = create_deep_agent(model, backend=backend, system_prompt="Work in /workspace, and run what you write.")
        state = agent.invoke({"messages": [{"role": "user", "content": task}]})
    return str(state["messages"][-1].text)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit('usage: agent.py PROVIDER:MODEL "TASK"')
    print(solve(sys.argv[1], sys.argv[2]))
