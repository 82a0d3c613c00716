# Each variant changes one knob of the baseline, so that a difference can be put down to it.
variants:
  - name: baseline
    description: Draft, two critics and an editor.
  - name: blunt_critic
    description: The critics name only the draft's worst fault.
    critic_prompt_path: prompts/blunt_critic.md
  - name: specialist_critics
    description: One critic for structure and one for evidence, in place of two alike.
    critic_roles: [structure, citation]
  - name: arbiter
    description: The editor gets a ruling on the notes, in place of the notes.
    with_arbiter: true
  - name: planner
    description: A plan comes first, and every later stage is held to it.
    with_planner: true
  - name: three_drafters
    description: Three framings are drafted, and the best goes on.
    n_drafters: 3
