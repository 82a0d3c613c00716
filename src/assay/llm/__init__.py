"""How a request to a model is written, sent, read and priced. Only the engine sends.

One call goes through four files. `models` resolves the model's name to a `Target`. `wire` writes a `Request` from
`messages` in one of the `formats`, and `connections` sends it. `wire` then reads the response as a `Reply`.
"""
