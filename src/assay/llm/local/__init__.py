"""The embedded model: weights fetched on first use, served by llama.cpp in a child process."""
