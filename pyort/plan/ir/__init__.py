"""What a plan is: buffers, views of them and instructions, and how one is printed and verified."""
