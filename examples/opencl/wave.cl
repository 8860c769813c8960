float wave(float x) { return sin(x) * exp(-x * x); }
