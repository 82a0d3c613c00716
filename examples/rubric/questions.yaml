- input: Why is the sky blue?
  target: Air scatters blue light more than red, so blue reaches us from all directions.
- input: Why does ice float?
  target: Water expands as it freezes, so ice is less dense than the water around it.
- input: Why do we have seasons?
  target: The Earth's axis is tilted, so each half leans towards the Sun for part of the year.
- input: Why does the Moon change shape?
  target: The Sun lights half of it, and we see more or less of that half as it goes round us.
- input: Why does bread rise?
  target: Yeast gives off carbon dioxide, and the dough traps the bubbles.
- input: Why do we see lightning before we hear thunder?
  target: Light travels much faster than sound.
