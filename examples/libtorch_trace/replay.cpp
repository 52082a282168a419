// Trains a small network through opscope::Traced, beside a twin that runs eagerly.
#include <opscope/trace.h>
#include <torch/nn/module.h>

#include <iostream>

namespace {

struct Net : torch::nn::Module {
  Net() {
    at::manual_seed(0);
    weight = register_parameter("weight", at::randn({16, 4}));
  }

  at::Tensor loss(const at::Tensor& x) {
    const at::Tensor y = at::dropout(x.matmul(weight), 0.1, is_training());
    return (x.sum().gt(0).item<bool>() ? y.tanh() * 2 : y.sigmoid()).square().mean();
  }

  void update() {
    const at::NoGradGuard no_grad;
    weight -= 0.1 * std::exchange(weight.mutable_grad(), {});
  }

  at::Tensor weight;
};

}  // namespace

int main() {
  Net net;
  Net twin;
  const opscope::Traced loss(
      [&](const opscope::Tensors& inputs) { return opscope::Tensors{net.loss(inputs[0])}; },
      {.name = "loss", .module = &net});

  at::Tensor x = at::randn({8, 16});
  for (int step = 0; step < 20; ++step) {
    x = -x;
    net.train(step < 10);
    twin.train(step < 10);
    at::manual_seed(step);
    loss({x})[0].backward();
    net.update();
    at::manual_seed(step);
    twin.loss(x).backward();
    twin.update();
  }

  std::cout << loss.graph_for({x}) << loss.replays() << " replays\n";
  for (const opscope::Fallback& fallback : loss.fallbacks()) {
    std::cout << fallback.calls << " eager calls: " << fallback.reason << "\n";
  }
  return net.weight.allclose(twin.weight, 1e-5, 1e-6) ? 0 : 1;
}
