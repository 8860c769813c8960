#include "kernels.h"

// One step of a layer whose gates each have a weight and a bias for every unit.
static void lstm_step(const Real *layer, int width, const Real *input, Real *hidden, Real *cell) {
  const Real *bias = layer + 4 * width;
  Vector gates(4 * width);
  Real *forget = &gates[0], *in = &gates[width], *out = &gates[2 * width], *change = &gates[3 * width];
  for (int i = 0; i < width; i++) {
    forget[i] = sigmoid(input[i] * layer[i] + bias[i]);
    in[i] = sigmoid(hidden[i] * layer[width + i] + bias[width + i]);
    out[i] = sigmoid(input[i] * layer[2 * width + i] + bias[2 * width + i]);
    change[i] = tanh(hidden[i] * layer[3 * width + i] + bias[3 * width + i]);
  }
  for (int i = 0; i < width; i++) {
    cell[i] = cell[i] * forget[i] + in[i] * change[i];
    hidden[i] = out[i] * tanh(cell[i]);
  }
}

// The loss of predicting each row of `data` from those before it.
Real lstm(const Real *x, int n, const double *data, int m, int d) {
  int width = n / (8 * LSTM_LAYERS);
  Vector hidden(LSTM_LAYERS * width, 0.0), cell(LSTM_LAYERS * width, 0.0), input(width);
  Real loss = 0;
  for (int step = 0; step + 1 < m / width; step++) {
    for (int i = 0; i < width; i++)
      input[i] = data[step * width + i];
    const Real *below = input.data();
    for (int layer = 0; layer < LSTM_LAYERS; layer++) {
      lstm_step(x + 8 * width * layer, width, below, &hidden[layer * width], &cell[layer * width]);
      below = &hidden[layer * width];
    }
    Real normaliser = soft_maximum(below, width);
    for (int i = 0; i < width; i++)
      loss -= data[(step + 1) * width + i] * (below[i] - normaliser);
  }
  return loss;
}

static Vector dense(const Real *weights, int outputs, const Vector &input) {
  Vector output(outputs);
  multiply(weights, outputs, input.size(), input.data(), output.data());
  return output;
}

// The cross entropy of a classifier with one hidden layer.
Real network(const Real *x, int n, const double *data, int m, int d) {
  int width = n / (d + CLASSES);
  Real loss = 0;
  for (int row = 0; row < m / d; row++) {
    Vector hidden = dense(x, width, Vector(data + row * d, data + (row + 1) * d));
    for (Real &unit : hidden)
      unit = tanh(unit);
    Vector scores = dense(x + width * d, CLASSES, hidden);
    loss += soft_maximum(scores.data(), CLASSES) - scores[row % CLASSES];
  }
  return loss;
}
