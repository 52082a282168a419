// The passes, text in and text out. T stands for float32[4].
#include <gtest/gtest.h>

#include <thread>

#include "graph/onnx/lowering.h"
#include "graph/passes/common_subexpressions.h"
#include "graph/passes/constant_folding.h"
#include "graph/passes/dead_code.h"
#include "graph/passes/fusion.h"
#include "graph/passes/shape_profile.h"
#include "graph/pipeline.h"
#include "graph/text.h"

namespace opscope::graph {
namespace {

Graph graph_with(const std::string& body) {
  std::string text = "graph \"f\"(%x : T, %y : T, %flag : bool) {" + body + "}";
  for (size_t at = 0; (at = text.find(": T", at)) != std::string::npos;) {
    text.replace(at + 2, 1, "float32[4]");
  }
  return parse(text);
}

/// Each node as its outputs' names, or its operator's, and what it uses.
std::string outline_of(const Graph& graph, const Block& block) {
  const auto stem = [&](ValueId id) { return graph[id].name.substr(0, graph[id].name.find('~')); };
  std::string text;
  for (const Node& node : block.nodes) {
    for (const ValueId output : node.outputs) text += stem(output);
    if (node.outputs.empty() || node.op == kConstant) text += node.op.substr(node.op.rfind(':'));
    text += "(";
    for_each_value(node, [&](ValueId value) { text += stem(value); });
    text += ")";
    for (const Block& nested : node.blocks) text += "{" + outline_of(graph, nested) + "}";
    if (&node != &block.nodes.back()) text += " ";
  }
  return text;
}

std::string after_pass(const std::function<void(Graph&)>& pass, const std::string& body) {
  Graph graph = graph_with(body);
  compile(graph, {{"pass", pass}});
  return outline_of(graph, graph.body);
}

TEST(DeadCode, KeepsWhatCanBeObserved) {
  EXPECT_EQ(after_pass(eliminate_dead_code, R"(
      %a : T = aten::sin(self=%x)
      %b : T = aten::add_(self=inplace %a)   # Nothing reads it afterwards.
      %c : T = aten::rand() random
      %d : T = ns::custom(self=%x) opaque
      %e : T = aten::alias(self=view %x)
      %f : T = aten::add_(self=inplace %e)   # The caller sees it.
      %g : T = aten::cos(self=%x)
      %h : T = aten::alias(self=view %g)
      %i : T = aten::add_(self=inplace %h)   # It changes the result.
      aten::_assert_async(self=%y)
      %j : T = prim::If(condition=%flag)
        block() { %k : T = aten::sin(self=%x) prim::Guard(value=%flag, equals=True) return (%x) }
        block() { return (%y) }
      return (%g))"),
            "c() d(x) e(x) f(e) g(x) h(g) i(h) :_assert_async(y) j(flag){:Guard(flag)}{}");
}

TEST(CommonSubexpressions, MergesOnlyWhatIsTheSame) {
  EXPECT_EQ(after_pass(eliminate_common_subexpressions, R"(
      %a : T = aten::mul(self=%x, other=0.0)
      %b : T = aten::mul(self=%x, other=0.0)
      %c : T = aten::mul(self=%x, other=-0.0)
      %d : T = aten::mul(self=%x, other=0)
      %e : T = aten::rand() random
      %f : T = aten::rand() random
      %g : T = aten::add_(self=inplace %y, other=%b)   # The inputs may be one tensor.
      %h : T = aten::mul(self=%x, other=0.0)
      %i : T = aten::mul(self=%x, other=0.0)           # Written below.
      %j : T = aten::add_(self=inplace %i)
      %k : T = aten::mul(self=%x, other=0.0)           # Returned.
      return (%h, %k))"),
            "a(x) c(x) d(x) e() f() g(ya) h(x) i(x) j(i) k(x)");
}

TEST(CommonSubexpressions, ABranchSeesWhatCameBeforeItAlone) {
  EXPECT_EQ(after_pass(eliminate_common_subexpressions, R"(
      %a : T = aten::sin(self=%x)
      prim::If(condition=%flag)
        block() { %b : T = aten::sin(self=%x) %c : T = aten::cos(self=%b) return () }
        block() { %d : T = aten::cos(self=%a) return () }
      %e : T = aten::cos(self=%a)
      return ())"),
            "a(x) :If(flag){c(a)}{d(a)} e(a)");
}

TEST(ConstantFolding, LeavesWhatIsWrittenReturnedOrRandom) {
  std::string evaluated;
  const Evaluator evaluate = [&](const Node& node, std::span<const int64_t> ids) {
    evaluated += node.op + std::string(ids.size(), '\'') + " ";
    return std::vector{node.op == "aten::item" ? Operand{true} : Operand{int64_t{7}}};
  };
  EXPECT_EQ(after_pass([&](Graph& graph) { fold_constants(graph, evaluate); }, R"(
      %a : T = aten::ones()
      %b : T = aten::add(self=%a, other=%a)
      %c : bool = aten::item(self=%b)
      prim::Guard(value=%c, equals=True)
      prim::Guard(value=%c, equals=False)
      %d : T = aten::rand_like(self=%a) random
      %e : T = aten::zeros()
      %f : T = aten::add_(self=inplace %e, other=%x)
      %g : T = aten::sin(self=%b)
      %h : T = aten::alias(self=view %g)
      return (%h))"),
            "a:Constant() b:Constant() c(b) :Guard(c) d(a) e() f(ex) g(b) h(g)");
  EXPECT_EQ(evaluated, "aten::ones aten::add'' aten::item' ");
}

TEST(Fusion, JoinsChainsAndExportsWhatOthersUse) {
  EXPECT_EQ(after_pass(fuse_elementwise, R"(
      %a : T = aten::sin(self=%x)
      %b : T = aten::cos(self=%y)
      %c : T = aten::cumsum(self=%x)
      %d : T = aten::mul.Tensor(self=%a, other=%b)
      %e : T = aten::cumsum(self=%a)
      %f : T = aten::mul.Tensor(self=%d, other=%e)
      return (%f))"),
            "c(x) ad(xy){a(x) b(y) d(ab)} e(a) f(de)");
}

TEST(Fusion, StopsAtWritesAndAtTypesThatItDoesNotKnow) {
  for (const std::string middle :
       {"%m : T = aten::add_(self=inplace %y) %b : T", "%m : T = ns::custom(self=%y) opaque %b : T",
        "%m : T = aten::t(self=%y) %b : float32[*]", "%m : T = aten::t(self=%y) %b : float16[4]",
        "%m : T = aten::t(self=%y) %b : T{device=cuda:0}"}) {
    EXPECT_EQ(after_pass(fuse_elementwise, "%a : T = aten::sin(self=%x) " + middle +
                                               " = aten::cos(self=%a) return (%b)"),
              "a(x) m(y) b(a)");
  }
}

TEST(ShapeProfile, WatchesEveryUseAndMergesAcrossThreads) {
  Graph graph = graph_with(R"(
      %a : T = prim::If(condition=%flag)
        block() { %b : T = aten::mul(self=%x, other=%x) return (%b) }
        block() { return (%y) }
      return (%a))");
  const std::string before = outline_of(graph, graph.body);
  ShapeProfile profile(3);
  compile(graph, {{"insert", [&](Graph& g) { profile.insert_nodes(g); }}});
  EXPECT_EQ(outline_of(graph, graph.body), "a(flag){x(x) x(x) b(xx) b(b)}{y(y)} a(a)");
  std::atomic<int> last_runs = 0;
  {
    std::vector<std::jthread> threads;
    for (int64_t size = 1; size <= 8; ++size) {
      threads.emplace_back([&, size] {
        profile.record(1, {TypeKind::kTensor, "int8", "cpu", {{size, 128}}, {128, 1}, false});
        last_runs += profile.finish_run() ? 1 : 0;
      });
    }
  }
  profile.remove_nodes(graph);
  EXPECT_EQ(last_runs, 1);
  EXPECT_EQ(outline_of(graph, graph.body), before);
  EXPECT_EQ(to_text(graph.values[0].type), "int8[*, 128]");
  EXPECT_EQ(to_text(graph.values[1].type), "float32[4]");
}

TEST(Pipeline, LintsAfterEachPassAndPrintsTheTimesOfOneThatFails) {
  Graph graph = graph_with("%a : T = aten::sin(self=%x) return (%a)");
  std::string log;
  const CompileCallbacks callbacks = {
      .print = [&](const std::string& line) { log += line.substr(0, line.find(':')) + "|"; },
      .begin = [&](const void*, const std::string&) { log += "<"; },
      .fail = [&](const std::string& error) { log += error + "|"; },
      .end = [&](const void*) { log += ">"; }};
  const std::vector<Pass> passes = {{"good", eliminate_dead_code},
                                    {"bad", [](Graph& g) { g.body.nodes.clear(); }},
                                    {"never", eliminate_dead_code}};
  EXPECT_THROW(compile(graph, passes, callbacks), GraphError);
  EXPECT_EQ(log,
            "<<><>the pass bad broke the graph: lint: in the graph, %a is not defined here|"
            "f compiling time|  good time|  bad time|>");
}

TEST(OnnxLowering, TurnsAWriteIntoAValueUnlessAnOlderAliasIsUsed) {
  const std::string start = R"(
      %a : T = aten::neg(self=%x)
      %b : T = aten::relu_(self=inplace %a) )";
  Graph graph = graph_with(start + "return (%b)");
  compile(graph, {{"onnx", lower_to_onnx}});
  std::string operators;
  for (const Node& node : graph.body.nodes) operators += node.op + " ";
  EXPECT_EQ(operators, "onnx::Neg onnx::Relu onnx::Identity ");
  EXPECT_THROW(after_pass(lower_to_onnx, start + "return (%a)"), GraphError);
}

}  // namespace
}  // namespace opscope::graph
