// The graph's text, its lint, and how traces are joined.
#include <gtest/gtest.h>

#include <random>

#include "graph/gradients.h"
#include "graph/lint.h"
#include "graph/paths.h"
#include "graph/text.h"

namespace opscope::graph {
namespace {

constexpr std::string_view kEveryConstruct = R"(graph "f \"\\\x1b"(
    %x : float32[2, *]{strides=[1, 2], device=cuda:0, grad},
    %a.b : ?[...]{device=?, grad=?},
    %c : bool) {
  %0 : bool[] = ns::op.overload(self=view %x, list=[%x, None], i=-3, f=1.0, s="é") opaque autocast "cpu:bfloat16" in "m.0" at "a b.py:7"
  ns::check(numbers=[1e-05, -0.0, inf, -inf, nan, True, []], out=write %a.b) random
  %1 : Any, %2 : int = prim::If(condition=%c)
    block() {
      %3 : float32[2] = aten::relu_(self=inplace %x)
      return (%3, 0)
    }
    block() {
      return (None, 1)
    }
  return (%1, %2)
}
)";

template <class Work>
std::string graph_error_of(Work work) {
  try {
    work();
  } catch (const GraphError& error) {
    return error.what();
  }
  return "no error";
}

TEST(GraphText, ParsesBackToTheSameText) {
  const Graph graph = parse(kEveryConstruct);
  lint(graph);
  EXPECT_EQ(to_text(graph), kEveryConstruct);
  EXPECT_EQ(graph.name, "f \"\\\x1b");
  EXPECT_EQ(graph.body.nodes[0].at("i"), Operand{int64_t{-3}});
  EXPECT_NE(graph.body.nodes[0].at("f"), Operand{int64_t{1}});
}

TEST(GraphText, ACopyIsIndependent) {
  const Graph graph = parse(kEveryConstruct);
  Graph copy = graph;
  copy.body.nodes[2].blocks[0].nodes.clear();
  copy.values[0].name = "y";
  EXPECT_EQ(to_text(graph), kEveryConstruct);
}

TEST(GraphText, ErrorsGiveTheLine) {
  const std::string start = "graph(%x : float32[2]) {  # a comment\n";
  for (const auto& [rest, message] : std::vector<std::pair<std::string, std::string>>{
           {"return (%y) }", "line 2: %y is not defined here"},
           {"\n%x : int = a::b()", "line 3: %x is defined twice"},
           {"%y : int = a::b(v=%y)", "line 2: %y is not defined here"},
           {"%y : float32[-1] = a::b()", "line 2: expected a size or '*', found '-1'"},
           {"a::b(s=\"open)\n", "line 2: a string is not closed"},
           {"a::b() block() { %y : int = a::b() return () }\nreturn (%y) }",
            "line 3: %y is not defined here"},
           {"return () } more", "line 2: expected the end, found 'more'"},
           {"a::b(v=" + std::string(500, '['), "line 2: lists are nested too deeply"}}) {
    const std::string text = start + rest;
    EXPECT_EQ(graph_error_of([&] { parse(text); }), message);
  }
}

TEST(GraphText, DamagedTextIsRefusedOrParsesToAFixedPoint) {
  std::mt19937 random(1);  // NOLINT(*-random-generator-seed)
  int parsed = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string text(kEveryConstruct);
    text.replace(random() % text.size(), random() % 3, 1, text[random() % text.size()]);
    Graph graph;
    const std::string error = graph_error_of([&] { graph = parse(text); });
    if (error.starts_with("line ")) continue;
    ASSERT_EQ(error, "no error");
    ++parsed;
    graph_error_of([&] { lint(graph); });
    ASSERT_EQ(to_text(parse(to_text(graph))), to_text(graph));
    ASSERT_TRUE(to_dot(graph).starts_with("digraph"));
  }
  EXPECT_GT(parsed, 500);
}

TEST(GraphText, DotHasAnEdgeForEachUseAndQuotesNames) {
  const std::string dot = to_dot(parse(kEveryConstruct));
  EXPECT_TRUE(dot.starts_with(R"(digraph "f \"\\" {)"));
  EXPECT_NE(dot.find(R"(n0 -> n3 [label="list"])"), std::string::npos);
  EXPECT_NE(dot.find(R"(label="else")"), std::string::npos);
}

TEST(GraphLint, NamesWhatIsBroken) {
  for (const auto& [node, message] : std::vector<std::pair<std::string, std::string>>{
           {"a::b(v=1, v=2)", "two inputs have one name"},
           {"a::b(v=write %c)", "is not a tensor"},
           {"prim::Guard(value=%c)", "the input equals is missing"},
           {"prim::Nothing()", "the operator is unknown"},
           {"prim::If(condition=%c) block() { return () }", "the number of blocks is wrong"},
           {"prim::If(condition=%x) block() { return () } block() { return () }", "not a bool"},
           {"prim::If(condition=%c) block() { return (%x) } block() { return () }", "outputs"},
           {"%y : float32[3] = prim::Profile(value=%x, slot=0)", "the type of %y does not fit"},
           {"%y : float32[2] = prim::FusionGroup(inputs=[]) block() { return (%x) }",
            "%x is not defined here"}}) {
    const Graph graph = parse("graph(%x : float32[2], %c : bool) {" + node + " return () }");
    EXPECT_NE(graph_error_of([&] { lint(graph); }).find(message), std::string::npos) << node;
  }
  Graph graph = parse("graph() { %a : int = a::b() %b : int = a::c(v=%a) return () }");
  std::swap(graph.body.nodes[0], graph.body.nodes[1]);
  EXPECT_EQ(graph_error_of([&] { lint(graph); }), "lint: in a::c, %a is not defined here");
}

TEST(GraphTypes, WhatDiffersBecomesUnknown) {
  const Graph graph = parse(R"(graph(%a : float32[2, 128], %b : float32[5, 128]{grad},
      %c : int64[2]{device=cuda:0}, %d : int) { return () })");
  const auto merged = [&](int other) {
    return to_text(merge(graph.values[0].type, graph.values[other].type));
  };
  EXPECT_EQ(merged(0), "float32[2, 128]");
  EXPECT_EQ(merged(1), "float32[*, 128]{grad=?}");
  EXPECT_EQ(merged(2), "?[...]{device=?}");
  EXPECT_EQ(merged(3), "Any");
}

Graph path_with(const std::string& first, const std::string& taken, const std::string& rest) {
  return parse("graph(%x : float32[]) { %c : bool = " + first +
               "(self=%x) prim::Guard(value=%c, equals=" + taken + ")" + rest + "}");
}

TEST(GraphPaths, AGuardSeenBothWaysBecomesAConditional) {
  const Graph no = path_with("a::test", "False", "return (%x)");
  const Graph yes = path_with("a::test", "True", "%y : float32[] = a::f(self=%x) return (%y, %x)");
  const Graph joined = join_paths(std::array{&no, &yes}, true).value_or(Graph());
  lint(joined);
  EXPECT_EQ(to_text(joined), R"(graph ""(%x : float32[]) {
  %1 : bool = a::test(self=%x)
  %3 : float32[], %4 : Any, %5 : int = prim::If(condition=%1)
    block() {
      %2 : float32[] = a::f(self=%x)
      return (%2, %x, 1)
    }
    block() {
      return (%x, None, 0)
    }
  return (%3, %4, %5)
}
)");
  const Graph other = path_with("a::other", "True", "return (%x)");
  EXPECT_FALSE(join_paths(std::array{&no, &other}, true));
  EXPECT_FALSE(join_paths(std::array{&no, &no}, true));
}

TEST(GraphGradients, StepsThatNoGradientReachesAreLeftOut) {
  const Graph traced = parse(R"(graph(%g : float32[2], %h : float32[2]) {
      %g1 : float32[2], %h1 : float32[2], %sum : float32[2] = a::totals()
      %a : float32[2] = a::first(grad=%g1)
      %b : float32[2] = a::second(grad=%h1)
      return () })");
  const auto id = [](int number) { return static_cast<ValueId>(number); };
  Gradients gradients = {traced, 2};
  gradients.empty_graph.body.nodes.clear();
  gradients.steps = {{{{{id(0)}, id(2)}}, {traced.body.nodes[1]}, {id(5)}},
                     {{{{id(1)}, id(3)}}, {traced.body.nodes[2]}, {id(6)}}};
  gradients.results = {{{id(5), id(6)}, id(4)}, {{id(6)}, id(6)}};
  const auto outline = [&](const std::vector<bool>& given) {
    const Graph graph = gradients.assemble(given);
    lint(graph);
    std::string text;
    for (const Node& node : graph.body.nodes) text += node.op == kRestride ? "" : node.op + " ";
    return text + (graph.body.results[1].is_none() ? "None" : "gradient");
  };
  EXPECT_EQ(outline({true, true}), "a::first a::second aten::add.Tensor gradient");
  EXPECT_EQ(outline({true, false}), "a::first None");
}

TEST(GraphGradients, AStepThatLacksAGradientUsesItsOwnFormulaAndUnwantedStepsAreLeftOut) {
  const Graph traced = parse(R"(graph(%g : float32[2], %h : float32[2], %saved : float32[2]) {
      %g1 : float32[2], %h1 : float32[2], %b1 : float32[2] = a::totals()
      %a : float32[2], %b : float32[2] = a::both(first=%g1, second=%h1)
      %c : float32[2] = a::only_first(first=%g1)
      %d : float32[2] = a::next(grad=%b1, self=%saved)
      return () })");
  const auto id = [](int number) { return static_cast<ValueId>(number); };
  const std::vector<Node>& nodes = traced.body.nodes;
  Gradients gradients = {traced, 2};
  gradients.empty_graph.body.nodes.clear();
  gradients.steps = {{{{{id(0)}, id(3)}, {{id(1)}, id(4)}}, {nodes[1]}, {id(6), id(7)}},
                     {{{{id(7)}, id(5)}}, {nodes[3]}, {id(9)}}};
  gradients.steps[0].partial = {{{true, false}, {nodes[2]}, {id(8), std::nullopt}}};
  gradients.results = {{{id(6)}, id(6)}, {{id(9)}, id(9)}};
  const auto outline = [&](const std::vector<bool>& given, const std::vector<bool>& unwanted) {
    const Graph graph = gradients.assemble(given, unwanted);
    lint(graph);
    std::string text;
    for (const Node& node : graph.body.nodes) text += node.op == kRestride ? "" : node.op + " ";
    return text + (graph.body.results[1].is_none() ? "None" : "gradient");
  };
  EXPECT_EQ(outline({true, true}, {}), "a::both a::next gradient");
  EXPECT_EQ(outline({true, false}, {}), "a::only_first None");
  EXPECT_EQ(outline({true, true}, {false, true}), "a::both None");
  EXPECT_TRUE(gradients.used_by_skipped_steps({false, true})[2]);
  EXPECT_FALSE(gradients.used_by_skipped_steps({true, false})[2]);
}

}  // namespace
}  // namespace opscope::graph
