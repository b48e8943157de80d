#include <gtest/gtest.h>

#include <random>

#include "assist/agent/figures.h"
#include "assist/challenge/briefing.h"
#include "assist/llm/context.h"

namespace fusewright {
namespace {

using Role = ChatMessage::Role;

TEST(Context, AnyConversationFitsAndStaysWellFormed) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    ChatRequest request{.messages = {{.text = "first"}}};
    std::string last_request = "first";
    const auto filler = [&] { return std::string(random() % 5000, 'x'); };
    for (int exchange = random() % 30; exchange > 0; --exchange) {
      ChatMessage reply{.role = Role::kAssistant, .text = filler()};
      for (int call = random() % 3; call > 0; --call)
        reply.calls.push_back({std::to_string(random()), "tool", "{}"});
      request.messages.push_back(reply);
      for (const ToolCall& call : reply.calls)
        request.messages.push_back({.role = Role::kTool, .text = filler(), .call_id = call.id});
      if (reply.calls.empty())
        request.messages.push_back({.text = last_request = "then " + std::to_string(random())});
    }
    const size_t room = 2000 + random() % 30000;
    const ChatRequest fitted = fitted_to(request, room);
    EXPECT_LE(request_bytes(fitted), room);
    std::string said;
    std::vector<ToolCall> waiting;
    for (const ChatMessage& message : fitted.messages) {
      said += message.text;
      ASSERT_EQ(message.role == Role::kTool, !waiting.empty());
      if (message.role == Role::kTool) {
        EXPECT_EQ(message.call_id, waiting[0].id);
        waiting.erase(waiting.begin());
      } else {
        waiting = message.calls;
      }
    }
    EXPECT_TRUE(waiting.empty() && said.starts_with("first") && said.find(last_request) != std::string::npos);
  }
}

TEST(Context, ACutFallsBetweenCharacters) {
  std::string text;
  for (int each = 0; each < 100; ++each) text += "✓";
  for (size_t limit = 60; limit < 70; ++limit) EXPECT_NO_THROW(Json(without_middle(text, limit)).dump());
}

TEST(Figures, OnlyThoseThatNoSourceHoldsAreFlagged) {
  const std::string report = "Module 11.04 us, 1.93x the speed, 87% of peak. Wrote it in 12 s.";
  EXPECT_EQ(unfounded_figures(
                "1.9x, or about 2× in 0.011 ms; 87 percent; a 64x64 or 8 x 8 tile, 3 steps, fp16x2", report),
            std::vector<std::string>());
  EXPECT_EQ(unfounded_figures("**3.5x** (3.5x), 11.04 ms and 12%.", report),
            (std::vector<std::string>{"3.5x", "11.04 ms", "12%"}));
  EXPECT_EQ(cited_numbers("As [2] and [1, 4] say, x[3] and `[5]` are [not] [] cited."),
            (std::set<size_t>{1, 2, 4}));
}

TEST(Proposals, TheKernelIsFoundAmongTheCodeBlocks) {
  const auto found = [](std::string_view reply) {
    return proposed_source(reply, Challenge::Form::kModelNew);
  };
  EXPECT_EQ(found("```python\r\nclass ModelNew: 1\r\n```\r\nRun:\n```sh\nmake\n```"), "class ModelNew: 1\n");
  EXPECT_EQ(found("1. Try:\n   ````\n   class ModelNew:\n       '''\n   ```\n   ````"),
            "class ModelNew:\n    '''\n```\n");
  EXPECT_EQ(found("```x``` is inline.\n```python\nclass ModelNew: cut"), std::nullopt);
}

TEST(Proposals, WhatOnlyTheJudgeProvidesIsNoticed) {
  const auto lack = [](std::string_view source) {
    return what_it_leans_on(source, {.absent_modules = {"reference"}}).value_or("");
  };
  EXPECT_EQ(lack("import torch\nfrom torch import nn\nclass A(nn.Module): torch.nn.F.x  # F.relu"), "");
  EXPECT_EQ(lack("import torch, torch.nn.functional as F\nF.relu(torch.ones(1)); INF.x"), "");
  EXPECT_EQ(lack("import torch.nn\nclass A(nn.Module): torch.x"), "it uses nn without importing it");
  EXPECT_EQ(lack("import torch.nn as nn\ntorch.ones(1)"), "it uses torch without importing it");
  EXPECT_TRUE(lack("def f():\n    from reference import Model").starts_with("it imports reference"));
}

// One case for each pair of the kernel's time and eager's.
Json timed(std::initializer_list<std::pair<double, double>> cases, const char* device_name = "H100") {
  Json report = {{"device", "cuda"}, {"device_name", device_name}};
  for (const auto& [kernel_us, eager_us] : cases) {
    Json one;
    for (int each = 0; each < 30; ++each)
      one["benchmark"]["kernel"]["samples_us"].push_back(kernel_us * (1 + each * 1e-4));
    one["benchmark"]["speedup"]["eager"] = {{"low", 0.999 * eager_us / kernel_us},
                                            {"high", 1.001 * eager_us / kernel_us}};
    report["cases"].push_back(one);
  }
  return report;
}

TEST(Standing, AWinMustBeBeyondNoiseAndDrift) {
  const Json best = timed({{10, 100}});
  EXPECT_EQ(standing_against(best, timed({{9, 100}}))["faster"], true);
  EXPECT_EQ(standing_against(best, timed({{9.9, 100}}))["faster"], false);
  EXPECT_EQ(standing_against(best, timed({{5, 50}}))["faster"], false);    // The machine got quicker.
  EXPECT_EQ(standing_against(best, timed({{10, 200}}))["faster"], false);  // Only eager got slower.
  EXPECT_TRUE(standing_against(best, timed({{5, 100}}, "H200")).is_null());
  EXPECT_TRUE(standing_against(best, timed({})).is_null());

  const Json two = timed({{10, 100}, {10, 100}});
  EXPECT_EQ(standing_against(two, timed({{5, 100}, {10, 100}}))["faster"], true);
  EXPECT_EQ(standing_against(two, timed({{1, 100}, {12, 100}}))["faster"], false);
}

}  // namespace
}  // namespace fusewright
