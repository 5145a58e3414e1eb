#include <gtest/gtest.h>

#include "ir/printer.h"
#include "ir/verifier.h"
#include "runtime/session.h"
#include "support/models.h"

namespace pippin::test {
namespace {

using testing::ElementsAre;

Tensor list(const std::vector<double>& values) { return floats({std::ssize(values)}, values); }
Tensor integer(int64_t value) { return integers({}, {value}); }

/// Doubles the length of x until it is `limit` or more.
constexpr const char* kLoop = R"(
%x = input(name=x, type=f32[n]); %limit = input(name=limit, type=i64[])
%loop = while(%x, %limit, condition={
  %y = input(name=y, type=f32[a]); %limit = input(name=limit, type=i64[])
  %size = dims(dtype=i64, shape=[], values=[a]); %more = less(%size, %limit); output more = %more
}, body={
  %y = input(name=y, type=f32[b]); %minus = neg(%y)
  %both = concat(%y, %minus, axis=0); output y = %both
})
%y = result(%loop, index=0, type=f32[m]); %z = add(%y, %y); output z = %z)";

TEST(Program, SubgraphsReadBackFromText) {
  const std::string printed = to_string(parse(kLoop));
  EXPECT_EQ(to_string(parse(printed)), printed);
}

TEST(Program, ALoopCarriesAValueWhoseSizeChanges) {
  const Graph graph = parse(kLoop);
  for (const Device* device : {&cpu_device(), &reference_device()}) {
    EXPECT_TRUE(agree(run(graph, {list({1}), integer(3)}, *device), {list({2, -2, -2, 2})}));
    EXPECT_TRUE(agree(run(graph, {list({1, 3}), integer(0)}, *device), {list({2, 6})}));
  }
}

TEST(Program, OutputsOfUnknownShapeAreCheckedOnceItIsKnown) {
  const auto model = compile(parse(kLoop));
  const Tensors inputs = {list({1}), integer(2)};
  EXPECT_THAT([&] { model->output_shapes(views_of(inputs)); },
              fails_with("depends on the inputs' elements"));
  const Tensors right = {list({0, 0})};
  model->run(views_of(inputs), views_of(right));
  EXPECT_TRUE(agree(right, {list({2, -2})}));
  EXPECT_THAT([&] { model->run(views_of(inputs), views_of({list({0})})); },
              fails_with("has shape [1], but the model gives [2]"));
}

TEST(Program, ASymbolIsUnknownBeforeItIsMeasured) {
  const Graph graph = parse(R"(%k = input(name=k, type=i64[]); %i = iota(size=count)
                               %m = measure(%k, symbol=count); output i = %i)");
  EXPECT_THAT([&] { verify(graph); }, fails_with("no input gives the size count"));
}

TEST(Program, OnlyASubgraphTakesAFormulaAsASize) {
  const Graph graph = parse("%x = input(name=x, type=f32[n + 1]); output x = %x");
  EXPECT_THAT([&] { verify(graph); }, fails_with("neither a number nor a symbol"));
}

TEST(Program, WorkWaitsForTheLastStage) {
  const auto model = compile(parse(R"(
      %x = input(name=x, type=f32[n]); %k = input(name=k, type=i64[])
      %e = exp(%x); %j = neg(%k); %m = measure(%j, symbol=signed(start)); %m2 = measure(%k, symbol=size)
      %y = slice(%e, axis=0, start=n + signed(start), size=size, step=1); output y = %y)"));
  const auto& rounds = model->program().rounds();
  ASSERT_EQ(rounds.size(), 2);
  EXPECT_EQ(rounds[0].stages[0].writes.size(), 1);
  for (const int64_t count : {1, 2, 1}) {
    EXPECT_TRUE(agree(model->run(views_of({list({5, 0, 0}), integer(count)})),
                      {list(std::vector<double>(count, 1))}));
  }
}

/// A cache in f16 that is written twice in f32, and read after each write.
constexpr const char* kCache = R"(
%row = input(name=row, type=f32[1, 8]); %cache = input(name=cache, type=f16[64, 8])
%wide = cast(%cache, to=f32); %a = overwrite(%wide, %row, starts=[3, 0], steps=[1, 1])
%first = cast(%a, to=f16); %seen = slice(%first, axis=0, start=3, size=1, step=1)
%seen32 = cast(%seen, to=f32); %next = exp(%seen32)
%again = cast(%first, to=f32); %at = constant(value=i32[1]{9})
%b = scatter(%again, %at, %next, axis=0, mode=replace)
%second = cast(%b, to=f16); output next = %next; output cache = %second)";

TEST(Overwrite, ACacheIsUpdatedInPlace) {
  const Graph graph = parse(kCache);
  const Tensors inputs = random_inputs(graph);
  const Tensors expected = run_reference(graph, inputs);
  const Tensors outputs = {Tensor(DType::f32, {1, 8}), inputs[1]};
  int64_t traffic = 0;
  const auto model = compile(graph);
  Session(*model).run(views_of(inputs), views_of(outputs),
                      [&](const Step& step, const Frame& frame) {
                        step.run(frame);
                        traffic += step.bytes;
                      });
  EXPECT_TRUE(agree(outputs, expected, {1e-3, 1e-3}));
  EXPECT_LT(traffic, inputs[1].byte_count());
}

TEST(Overwrite, WhatIsStillNeededIsLeftAlone) {
  const std::string start = R"(%x = input(name=x, type=f32[6]); %p = input(name=p, type=f32[2])
      %n = neg(%x); %tail = slice(%x, axis=0, start=1, size=2, step=1);)";
  for (const char* rest : {
           "%y = overwrite(%x, %tail, starts=[2], steps=[1]); output y = %y",
           "%y = overwrite(%x, %p, starts=[1], steps=[1]); output y = %y; output t = %tail",
           "%y = overwrite(%n, %p, starts=[4], steps=[-3]); %z = mul(%y, %n); output z = %z",
           "%c = concat(%n, %p, axis=0); %y = overwrite(%n, %p, starts=[0], steps=[2]);"
           "output c = %c; output y = %y",
           "%c = concat(%n, %p, axis=0); %y = overwrite(%c, %p, starts=[0], steps=[2]);"
           "%z = abs(%n); output y = %y; output z = %z",
           "%y = overwrite(%x, %p, starts=[0], steps=[1]); %z = abs(%y);"
           "%w = overwrite(%y, %p, starts=[3], steps=[1]); output w = %w; output z = %z",
       }) {
    SCOPED_TRACE(rest);
    const Graph graph = parse(start + rest);
    const Tensors inputs = random_inputs(graph);
    for (uint64_t seed = 0; seed < 4; ++seed) {
      expect_on_cpu(graph, inputs, run_reference(graph, inputs), kSameBits, kPassesOn, seed);
    }
  }
}

TEST(State, AContextKeepsItsOwn) {
  ImportedModel imported{.graph = parse(R"(
      %x = input(name=x, type=f32[2]); %total = input(name=total, type=f32[2])
      %sum = add(%x, %total); output before = %total; output total = %sum)"),
                         .state_count = 1};
  const Model model(std::make_shared<Executable>("", std::move(imported), cpu_device(), kPassesOn));
  const Tensors x = {list({1, 2})};
  const Tensors before = {list({7, 7})};
  Context context(model);
  for (int turn = 0; turn < 3; ++turn) context.run(views_of(x), views_of(before));
  EXPECT_THAT(elements_of<float>(before[0]), ElementsAre(2, 4));
  EXPECT_THAT(elements_of<float>(context.state().at("total")), ElementsAre(3, 6));

  State state = model.new_state();
  model.run({{"x", x[0]}}, state);
  model.run({{"x", x[0]}}, {{"before", before[0]}}, state);
  EXPECT_THAT(elements_of<float>(before[0]), ElementsAre(1, 2));
  EXPECT_THAT([&] { model.run({{"x", x[0]}}, {{"before", before[0]}}); }, fails_with("given none"));
}

}  // namespace
}  // namespace pippin::test
