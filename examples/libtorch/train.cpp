// Trains a small network under opscope. Usage: train [OUTPUT [LEVEL]]
#include <opscope/opscope.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/sgd.h>

#include <iostream>

namespace {

struct Net : torch::nn::Module {
  torch::nn::Linear hidden = register_module("hidden", torch::nn::Linear(256, 512));
  torch::nn::Linear output = register_module("output", torch::nn::Linear(512, 1));

  torch::Tensor forward(const torch::Tensor& x) {
    OPSCOPE_MODULE(*this);
    return opscope::call(output, opscope::call(hidden, x).relu());
  }
};

void train(const opscope::Options& options) {
  constexpr int64_t kBatch = 64;
  Net net;
  torch::optim::SGD optimizer(net.parameters(), 0.001);

  const opscope::Session session(options);
  for (int step = 0; step < 50; ++step) {
    const torch::Tensor x = torch::randn({kBatch, 256});
    const torch::Tensor loss = torch::mse_loss(net.forward(x), x.mean(1, true));
    optimizer.zero_grad();
    loss.backward();
    {
      const opscope::Scope scope("update");
      optimizer.step();
    }
    session.step(kBatch, "fit");  // Both arguments are optional.
  }
  std::cout << "see the result with: opscope report " << session.path().string() << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  try {
    train({.output = argc > 1 ? argv[1] : "", .level = argc > 2 ? argv[2] : "ops"});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
