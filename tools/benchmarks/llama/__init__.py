"""SmolLM2 on llama.cpp, against pyort.

`building` compiles llama.cpp and converts the model for it. `catalog` pairs each GGUF file with an ONNX model.
`generation` is the loop that is timed, on either runtime. `report` races the two and prints the table.
"""
