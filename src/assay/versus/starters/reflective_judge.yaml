# Each variant changes one knob of the baseline, so that a difference can be put down to it.
# Without --contestants or this line, the pairs are each contestant against the original.
# default_contestants: human,claude-sonnet-5-6
variants:
  - name: baseline
    description: Read, reflect and decide.
  - name: claims_first
    description: The reader lists each text's claims and checks them, and passes over style.
    read_prompt_path: prompts/claims_first.md
  - name: advocate
    description: The reflection does nothing but argue for the text that came off worse.
    reflect_prompt_path: prompts/advocate.md
  - name: no_softening
    description: The decider is not told to soften its verdict after a close reflection.
    verdict_prompt_path: prompts/no_softening.md
