//===- Sites.cpp - Where a record can change the code ---------------------===//

#include "VTC/Tuning/Sites.h"

#include "Attributes.h"
#include "Keys.h"

#include "VTC/CodeGen/Common/Tiling.h"
#include "VTC/Dialect/VTensor/IR/Bands.h"
#include "VTC/Dialect/VTensor/IR/Chain.h"

using namespace mlir;
using namespace vtc::vtensor;

namespace vtc::tuning {

void attachEntries(func::FuncOp function, const Entries &entries,
                   bool areSimulated) {
  MLIRContext *context = function.getContext();
  NamedAttrList measurements;
  for (const auto &[key, entry] : entries) {
    if (key.empty() || entry.choice.empty())
      continue;
    Measurement measurement{entry.about, entry.choice, entry.against,
                            static_cast<double>(entry.savingNs) / 1e3,
                            areSimulated ? "simulated" : "measured"};
    measurements.append(key, measurement.getAttr(context));
  }
  function->setAttr(kTuningAttr, measurements.getDictionary(context));
}

static Site getSite(DictionaryAttr choice) {
  auto getText = [&](StringRef name) {
    return choice.getAs<StringAttr>(name).str();
  };
  Site site{getText("key"), getText("about"), getText("taken")};
  for (StringRef name :
       choice.getAs<ArrayAttr>("alternatives").getAsValueRange<StringAttr>())
    site.alternatives.push_back(name.str());
  return site;
}

static Site getSite(KernelOp kernel) {
  Site site;
  if (auto key = kernel->getAttrOfType<StringAttr>(kKeyAttr))
    site.key = key.str();
  else if (!getLinks(kernel).empty()) // It was joined after keys were given.
    site.key = getKey(kernel);
  auto node = kernel.getLoc()->findInstanceOf<NameLoc>();
  site.about =
      node ? node.getName().str() : stringifyKernelKind(kernel.getKind()).str();
  for (Type type : kernel.getResultTypes())
    site.about += ", " + describeType(type);

  auto tilings = kernel->getAttrOfType<ArrayAttr>(codegen::kTilingsAttr);
  if (!tilings || tilings.empty())
    return site;
  site.taken = printTiling(cast<DictionaryAttr>(tilings[0]));
  for (auto tiling : llvm::drop_begin(tilings.getAsRange<DictionaryAttr>()))
    site.alternatives.push_back(printTiling(tiling));
  return site;
}

/// The alternatives are all of the `possible` chains, and then one more or one
/// fewer than are taken.
static Site getSite(func::FuncOp function, ArrayRef<int64_t> possible) {
  auto taken =
      llvm::map_to_vector(Chain::getAll(function),
                          [](const Chain &chain) { return chain.firstKernel; });
  Site site{function->getAttrOfType<StringAttr>(kKeyAttr).str(),
            "the chains of a run", printChains(taken)};
  auto offer = [&](ArrayRef<int64_t> starts) {
    std::string choice = printChains(starts);
    if (choice != site.taken && !llvm::is_contained(site.alternatives, choice))
      site.alternatives.push_back(choice);
  };
  offer(possible);
  for (int64_t changed : possible)
    offer(llvm::filter_to_vector(possible, [&](int64_t start) {
      return llvm::is_contained(taken, start) != (start == changed);
    }));
  return site;
}

Survey Survey::of(func::FuncOp function) {
  Survey survey;
  auto possible =
      function->getAttrOfType<DenseI64ArrayAttr>(kPossibleChainsAttr);
  if (possible && !possible.empty() &&
      function->getAttrOfType<StringAttr>(kKeyAttr))
    survey.chains.push_back(getSite(function, possible));
  if (auto choices = function->getAttrOfType<ArrayAttr>(kChoicesAttr))
    for (auto choice : choices.getAsRange<DictionaryAttr>())
      survey.decisions.push_back(getSite(choice));
  for (KernelOp kernel : function.getOps<KernelOp>())
    if (!kernel.getStartup())
      survey.kernels.push_back(getSite(kernel));
  return survey;
}

void addToReport(func::FuncOp function, llvm::json::Object &report) {
  if (!function->hasAttr(kTuningAttr))
    return;
  Survey survey = Survey::of(function);
  for (auto [value, site] :
       llvm::zip_equal(*report.getArray("kernels"), survey.kernels)) {
    llvm::json::Object &kernel = *value.getAsObject();
    kernel["key"] = site.key;
    if (!site.taken.empty())
      kernel["tiling"] = site.taken;
    if (!site.alternatives.empty())
      kernel["other_tilings"] = site.alternatives;
  }
}

} // namespace vtc::tuning
