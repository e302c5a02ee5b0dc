//===- Render.cpp - The facts as text and as a page -----------------------===//

#include "VTC/Explain/Explanation.h"

#include "VTC/Driver/Escape.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/FormatVariadic.h"

using llvm::formatv;
using llvm::StringRef;
using vtc::driver::escapeControls;
namespace json = llvm::json;

namespace vtc {

static std::string renderLaunches(const json::Object &facts) {
  const json::Array &kernels = *facts.getArray("kernels");
  const json::Array &chains = *facts.getArray("chains");
  if (facts.getInteger("launches") == std::ssize(kernels))
    return "";
  auto getName = [&](int64_t index) {
    return escapeControls(*kernels[index].getAsObject()->getString("name"));
  };
  std::string text = formatv("\nlaunches: {0}, of which chains: {1}\n",
                             *facts.getInteger("launches"), chains.size());
  auto sharesLaunch = [](const json::Value &kernel) {
    return kernel.getAsObject()->get("shares_launch") != nullptr;
  };
  for (int64_t first = 0, end = 0; first < std::ssize(kernels); first = end) {
    end = std::find_if_not(kernels.begin() + first + 1, kernels.end(),
                           sharesLaunch) -
          kernels.begin();
    if (end - first > 1)
      text += formatv("'{0}' to '{1}': kernels: {2}, side by side\n",
                      getName(first), getName(end - 1), end - first);
  }
  for (const json::Value &entry : chains) {
    const json::Object &chain = *entry.getAsObject();
    int64_t first = *chain.getInteger("first_kernel");
    int64_t count = *chain.getInteger("kernels");
    text += formatv("'{0}' to '{1}': kernels: {2}, phases: {3}, blocks: {4}\n"
                    "  ends: {5}\n",
                    getName(first), getName(first + count - 1), count,
                    *chain.getInteger("phases"), *chain.getInteger("blocks"),
                    escapeControls(*chain.getString("end")));
  }
  return text;
}

static std::string renderNodes(const json::Array &nodes) {
  constexpr size_t kMaxListed = 4;
  auto quote = [](const json::Value &node) {
    return "'" + escapeControls(*node.getAsString()) + "'";
  };
  if (nodes.size() <= kMaxListed)
    return llvm::join(llvm::map_to_vector(nodes, quote), ", ");
  return formatv("{0} nodes, from {1} to {2}", nodes.size(),
                 quote(nodes.front()), quote(nodes.back()));
}

/// The groups that take the most time, with why each ends.
static std::string renderGroups(const json::Array &kernels, double totalUs) {
  constexpr size_t kMaxListed = 10;
  llvm::StringMap<unsigned> bounds;
  std::vector<std::pair<double, size_t>> groups;
  for (auto [position, entry] : llvm::enumerate(kernels)) {
    const json::Object *kernel = entry.getAsObject();
    if (kernel->getString("kind") == "copy")
      continue;
    ++bounds[*kernel->getString("bound")];
    groups.emplace_back(-*kernel->getNumber("estimated_us"), position);
  }
  if (groups.empty())
    return "";
  llvm::sort(groups);

  std::string text = formatv(
      "\ngroups: {0}, bound by the launch: {1}, by memory: {2}, by "
      "arithmetic: {3}\n",
      groups.size(), bounds["launch"], bounds["memory"], bounds["arithmetic"]);
  for (auto [negated, position] :
       llvm::ArrayRef(groups).take_front(kMaxListed)) {
    const json::Object *group = kernels[position].getAsObject();
    double us = -negated;
    text += formatv("{0}: an estimated {1:f1} us ({2:P1} of a run), bound by "
                    "{3}\n",
                    *group->getString("name"), us, us / totalUs,
                    *group->getString("bound"));
    if (const json::Array &nodes = *group->getArray("nodes"); !nodes.empty())
      text += "  holds: " + renderNodes(nodes) + "\n";
    text += "  ends: " + escapeControls(*group->getString("end")) + "\n";
  }
  if (groups.size() > kMaxListed)
    text += formatv("the page and the report have the other {0}\n",
                    groups.size() - kMaxListed);
  return text;
}

std::string renderText(const json::Object &facts) {
  const json::Array &kernels = *facts.getArray("kernels");
  const json::Array &copies = *facts.getArray("copies");
  const json::Object &movement = *facts.getObject("movement");
  double totalUs = 0;
  for (const json::Value &kernel : kernels)
    totalUs += *kernel.getAsObject()->getNumber("estimated_us");

  std::string text = formatv(
      "{0}: {1} of {2} movement operators eliminated; kernels: {3}, of which "
      "copies: {4}\n",
      *facts.getString("target"), *movement.getInteger("eliminated"),
      *movement.getInteger("total"), kernels.size(), copies.size());
  const json::Object *selection = facts.getObject("selection");
  if (auto gap = selection ? selection->getNumber("gap") : std::nullopt)
    text += *gap == 0 ? "of the plans that the options allow, none is "
                        "estimated to be faster\n"
                      : formatv("the search ended early; a loose lower bound "
                                "is {0:P1} below this plan\n",
                                *gap)
                            .str();
  for (const json::Value &entry : copies) {
    const json::Object &copy = *entry.getAsObject();
    const json::Object &kernel =
        *kernels[*copy.getInteger("kernel")].getAsObject();
    double us = *kernel.getNumber("estimated_us");
    text += formatv("\n'{0}': an estimated {1:f1} us ({2:P1} of a run), {3:N} "
                    "bytes\n  why: {4}\n",
                    escapeControls(*copy.getString("node")), us, us / totalUs,
                    *kernel.getInteger("estimated_bytes"),
                    escapeControls(*copy.getString("reason")));
    if (std::optional<StringRef> advice = copy.getString("advice"))
      text += formatv("  try: {0}\n", escapeControls(*advice));
  }
  return text + renderGroups(kernels, totalUs) + renderLaunches(facts);
}

std::string renderPage(const json::Object &facts) {
  constexpr StringRef kPage =
#include "Page.inc"
      ;
  // With no '<' in them, the facts cannot end the element that holds them.
  std::string data;
  for (char letter : formatv("{0}", json::Value(json::Object(facts))).str())
    if (letter == '<')
      data += "\\u003c";
    else
      data += letter;
  auto [head, tail] = kPage.split("FACTS");
  return (head + data + tail).str();
}

} // namespace vtc
