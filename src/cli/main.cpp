// The `pippin` command: each subcommand turns its arguments into one call of `tools/`.

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>
#include <functional>
#include <iostream>
#include <memory>
#include <ranges>

#include "api/options.h"
#include "tools/page/page.h"
#include "tools/reports.h"

namespace pippin {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;
constexpr const char* kDevicesHelp =
    "auto, one device, a list such as cuda,cpu, or Core ML's compute units";
constexpr const char* kPrecisionHelp = "auto, f32, declared or bf16";

void print_error(const std::exception& error) { std::cerr << "error: " << error.what() << '\n'; }

void print_progress(std::string_view message) {
  if (isatty(STDERR_FILENO) != 0) std::cerr << message << "...\n";
}

void draw_progress(std::string_view bar) {
  if (isatty(STDERR_FILENO) != 0) std::cerr << bar;
}

void print(const std::string& data) {
  std::cout << data << std::flush;
  check(std::cout.good(), "standard output cannot be written");
}

/// Gives `command` its job, whose report is printed as text, or with `--json` as JSON.
template <class Job>
void print_report_of(CLI::App& command, Job job) {
  const CLI::Option* json = command.add_flag("--json")->description("Print JSON");
  command.callback([json, job] {
    const auto report = job();
    print(*json ? as_json(report) : as_text(report));
    if constexpr (requires { report.passed(); })
      check(report.passed(), "the result differs from the reference");
    if constexpr (requires { report.check_success(); }) report.check_success();
  });
}

/// Adds an option with one value, which is handed to `take`. An `Error` from that is wrong usage.
CLI::Option* add_option(CLI::App& command, const std::string& names, const std::string& value_name,
                        const std::string& help,
                        const std::function<void(const std::string&)>& take) {
  const auto take_each = [names, take](const CLI::results_t& words) {
    try {
      for (const std::string& word : words) take(word);
      return true;
    } catch (const Error& error) {
      const std::string advice = error.hint().empty() ? "" : "; " + error.hint();
      throw CLI::ValidationError(names, error.message() + advice);
    }
  };
  return command.add_option(names, take_each, help)->type_name(value_name);
}

void repeatable(CLI::Option* option) {
  option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

auto set(auto& target) {
  return [&target](const std::string& word) { target = word; };
}

auto append(std::vector<std::string>& target) {
  return [&target](const std::string& word) { target.push_back(word); };
}

auto set_count(auto& target, int least) {
  return [&target, least](const std::string& word) {
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), target);
    check(error == std::errc() && *end == '\0' && target >= least,
          "expected a count of {} or more, but found \"{}\"", least, word);
  };
}

void add_model(CLI::App& command, std::filesystem::path& model, Options& options) {
  add_option(command, "MODEL", "", "A Core ML package or an ONNX file", set(model))->required();
  add_option(command, "--function", "NAME", "Which function of a multifunction package",
             set(options.function));
}

Pin parse_pin(const std::string& word) {
  const size_t equals = word.rfind('=');
  check(equals != std::string::npos, "expected PATTERN=DEVICE, but found \"{}\"", word);
  return {word.substr(0, equals), word.substr(equals + 1)};
}

double parse_tolerance(const std::string& word) {
  double number = -1;
  const char* end = std::from_chars(word.data(), word.data() + word.size(), number).ptr;
  check(*end == '\0' && number >= 0 && number < HUGE_VAL,
        "expected a number of 0 or more, such as 1e-3, but found \"{}\"", word);
  return number;
}

void add_precision(CLI::App& command, Options& options) {
  add_option(command, "--precision", "NAME", kPrecisionHelp,
             [&options](const std::string& name) { options.precision = parse_precision(name); });
}

void add_threads(CLI::App& command, int& threads) {
  add_option(command, "--threads", "COUNT", "By default, one for each physical core",
             set_count(threads, 0));
}

void add_runs(CLI::App& command, int& runs) {
  add_option(command, "--runs", "COUNT", "By default, about a second's worth", set_count(runs, 1));
}

void add_resources(CLI::App& command, Options& options) {
  repeatable(
      add_option(command, "--pin", "PATTERN=DEVICE",
                 "Run there the ops whose name or type matches; * is any text",
                 [&options](const std::string& word) { options.pins.push_back(parse_pin(word)); }));
  add_threads(command, options.threads);
  add_option(command, "--memory-limit", "SIZE", "For activations and scratch: bytes, or as in 512M",
             [&options](const std::string& size) { options.memory_limit = parse_bytes(size); });
  command.add_flag("--borrow-weights", options.borrow_weights,
                   "Read the weights from the file in each run, and keep no packed copies");
}

void add_compile_options(CLI::App& command, Options& options) {
  add_precision(command, options);
  add_resources(command, options);
}

void add_inputs(CLI::App& command, std::vector<std::string>& inputs) {
  repeatable(add_option(command, "-i,--input", "[NAME=]FILE",
                        "A .npy, .npz, safetensors, PNG or JPEG file", append(inputs)));
}

/// Each of these options turns tiling on.
void add_tiling(CLI::App& command, std::optional<Tiling>& tiling) {
  const auto on = [&tiling]() -> Tiling& { return tiling ? *tiling : tiling.emplace(); };
  const auto count = [on](std::optional<int64_t> Tiling::* field, int least) {
    return [=](const std::string& word) { set_count((on().*field).emplace(), least)(word); };
  };
  const auto list = [on](std::vector<int64_t> Tiling::* field, char separator) {
    return [=](const std::string& words) {
      for (const auto word : std::views::split(words, separator))
        set_count((on().*field).emplace_back(), 1)({word.begin(), word.end()});
    };
  };
  command.add_flag_callback("--tiled", on, "Cut large inputs into tiles, and blend the outputs");
  add_option(command, "--tile", "256x256", "By default, the model's size",
             list(&Tiling::tile, 'x'));
  add_option(command, "--tile-axes", "1,2", "By default, all but the first two",
             list(&Tiling::axes, ','));
  add_option(command, "--tile-batch", "COUNT", "Tiles in each run", count(&Tiling::batch, 1));
  add_option(command, "--overlap", "COUNT", "By default, a quarter of a tile",
             count(&Tiling::overlap, 0));
  add_option(command, "--blend", "COUNT", "How much of it cross-fades; by default, half",
             count(&Tiling::blend, 0));
}

void print_remarks(const RunReport& report) {
  for (const std::string& note : report.notes) std::cerr << "note: " << note << '\n';
  for (const RunOutcome& run : report.runs) {
    const std::string which = report.is_of_folders ? run.name + ": " : "";
    for (const std::string& note : run.notes) std::cerr << "note: " << which << note << '\n';
    if (!run.error.empty()) std::cerr << "error: " << which << run.error << '\n';
  }
}

void add_run(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("run", "Run a model on files, or on folders of them");
  const auto request = std::make_shared<RunRequest>();
  add_model(command, request->model, request->options);
  add_inputs(command, request->inputs);
  add_option(command, "-o,--output", "FILE", "Save the outputs, as .npz or .npy, or in a folder",
             set(request->output));
  repeatable(add_option(command, "--fetch", "NAME",
                        "Make a tensor within the model an output too; * is any text",
                        append(request->options.fetch)));
  add_option(command, "--top", "COUNT", "How many of a classifier's labels to print",
             set_count(request->top, 1));
  add_option(command, "--devices", "NAME", kDevicesHelp, set(request->options.devices));
  add_compile_options(command, request->options);
  add_tiling(command, request->tiling);
  print_report_of(command, [request] {
    RunReport report = run_model(*request, draw_progress);
    print_remarks(report);
    return report;
  });
}

void add_inspect(CLI::App& app) {
  CLI::App& command =
      *app.add_subcommand("inspect", "List a model's inputs, outputs, weights and ops");
  const auto model = std::make_shared<std::filesystem::path>();
  const auto options = std::make_shared<Options>();
  add_model(command, *model, *options);
  print_report_of(command, [model, options] { return inspect(*model, options->function); });
}

void add_shapes(CLI::App& command, std::vector<NamedShape>& shapes) {
  repeatable(
      add_option(command, "--shape", "[NAME=]1x128", "The shape of a dynamic input",
                 [&shapes](const std::string& word) { shapes.push_back(parse_shape(word)); }));
}

void add_timing(CLI::App& command, TimingRequest& request) {
  add_model(command, request.model, request.options);
  add_inputs(command, request.inputs);
  add_shapes(command, request.shapes);
  add_runs(command, request.runs);
  add_compile_options(command, request.options);
}

void add_trials(CLI::App& command, BenchmarkRequest& request) {
  add_timing(command, request);
  repeatable(add_option(command, "--devices", "NAME", text("{}; a trial for each", kDevicesHelp),
                        append(request.devices)));
}

void add_bench(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("bench", "Time a model, on given or random inputs");
  const auto request = std::make_shared<BenchmarkRequest>();
  add_trials(command, *request);
  print_report_of(command, [request] { return benchmark(*request, print_progress); });
}

void add_profile(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("profile", "Time each kernel and source op of a model");
  const auto request = std::make_shared<ProfileRequest>();
  add_timing(command, *request);
  add_option(command, "--devices", "NAME", kDevicesHelp, set(request->options.devices));
  add_option(command, "--trace", "FILE", "Save a trace for Perfetto", set(request->trace));
  print_report_of(command, [request] { return profile(*request); });
}

/// The last value is the candidate's, and one before it the baseline's.
void add_for_sides(CLI::App& command, CompareRequest& request, const std::string& name,
                   const std::string& help, void (*take)(Configuration&, const std::string&)) {
  const auto words = std::make_shared<std::vector<std::string>>();
  const auto take_next = [&request, words, take](const std::string& word) {
    check(words->size() < 2, "there are only two sides, but it is given a third time");
    if (!words->empty()) take(request.baseline, words->front());
    take(request.candidate, words->emplace_back(word));
  };
  repeatable(add_option(command, name, "NAME", help + "; twice for both sides", take_next));
}

void add_compare(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("compare", "Find the first op at which two runs part");
  const auto request = std::make_shared<CompareRequest>();
  add_model(command, request->candidate.model, request->candidate.options);
  add_option(command, "OTHER", "", "A later model, or saved tensors: .npz, .npy or .safetensors",
             [request](const std::string& path) {
               request->baseline.model = path;
               if (!holds_tensors(path))
                 std::swap(request->baseline.model, request->candidate.model);
             });
  add_inputs(command, request->inputs);
  add_shapes(command, request->shapes);
  add_for_sides(command, *request, "--devices", kDevicesHelp,
                [](Configuration& side, const std::string& word) { side.options.devices = word; });
  add_for_sides(command, *request, "--precision", kPrecisionHelp,
                [](Configuration& side, const std::string& word) {
                  side.options.precision = parse_precision(word);
                });
  add_for_sides(command, *request, "--passes", "all, none, or a list such as simplify,raise",
                [](Configuration& side, const std::string& word) {
                  parse_passes(word);
                  side.passes = word;
                });
  add_resources(command, request->candidate.options);
  add_option(command, "--tolerance", "NUMBER", "The relative error that is accepted",
             [request](const std::string& word) { request->tolerance = parse_tolerance(word); });
  command.add_flag("--fused", request->fused, "Watch the kernels that really run, not lone ops");
  command.add_flag("--find-pass", request->find_pass, "Look for the pass at fault");
  const CLI::Option* json = command.add_flag("--json")->description("Print JSON");
  command.callback([json, request] {
    const Comparison comparison = compare(*request, print_progress);
    print(*json ? as_json(comparison) : as_text(comparison));
    check(comparison.passed(), "the comparison failed");
  });
}

void add_report(CLI::App& app) {
  CLI::App& command =
      *app.add_subcommand("report", "Write a model's plan, profile and errors as one HTML page");
  const auto request = std::make_shared<PageRequest>();
  add_trials(command, *request);
  add_option(command, "-o,--output", "FILE.html", "The page", set(request->output))->required();
  command.add_flag_callback(
      "--no-compare", [request] { request->compares = false; },
      "Leave out the errors, which take about six runs");
  command.callback([request] { write_page(*request, print_progress); });
}

void add_plan(CLI::App& app) {
  CLI::App& command =
      *app.add_subcommand("plan", "Show each op's device, cost and kernel, and why");
  const auto model = std::make_shared<std::filesystem::path>();
  const auto options = std::make_shared<Options>();
  add_model(command, *model, *options);
  add_option(command, "--devices", "NAME", kDevicesHelp, set(options->devices));
  add_compile_options(command, *options);
  print_report_of(command, [model, options] { return plan_model(*model, *options); });
}

void add_kernels(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("kernels", "Print the source that a GPU would build");
  const auto model = std::make_shared<std::filesystem::path>();
  const auto options = std::make_shared<Options>();
  const auto dialect = std::make_shared<gpu::Dialect>();
  add_model(command, *model, *options);
  add_option(command, "--dialect", "NAME", "cuda or opencl", [dialect](const std::string& name) {
    *dialect = parse_dialect(name);
  })->required();
  add_precision(command, *options);
  print_report_of(command, [=] { return kernel_sources(*model, *dialect, *options); });
}

void add_replay(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("replay", "Check and time one layer from a log line");
  const auto request = std::make_shared<ReplayRequest>();
  add_option(command, "LINE", "", "As PIPPIN_LOG=layers prints it", set(request->line))->required();
  add_runs(command, request->runs);
  add_threads(command, request->threads);
  print_report_of(command, [request] { return replay(*request); });
}

using OpsPrinter = std::string (*)(const OpsReport&);

OpsPrinter parse_ops_output(const std::string& name) {
  if (name == "console") return as_text;
  if (name == "csv") return as_csv;
  check(name == "markdown", "expected console, csv or markdown, but found \"{}\"", name);
  return as_markdown;
}

void add_ops_mode(CLI::App& ops, OpsMode mode, const std::string& help) {
  CLI::App& command = *ops.add_subcommand(std::string(name_of(mode)), help);
  const auto request = std::make_shared<OpsRequest>(OpsRequest{mode});
  const auto printer = std::make_shared<OpsPrinter>(parse_ops_output("console"));
  repeatable(add_option(command, "--device", "NAME", "By default, cpu", append(request->devices)));
  add_option(command, "--cases", "FILE.csv", "One of llama.cpp's tables, in place of Pippin's own",
             set(request->cases));
  repeatable(add_option(command, "--op", "NAME", "Only this op's cases", append(request->ops)));
  add_option(command, "--pattern", "REGEX", "Only the cases whose parameters match",
             set(request->pattern));
  if (mode != OpsMode::support) {
    add_option(command, "--seed", "NUMBER", "For the inputs; by default, a new one",
               [request](const std::string& word) { set_count(request->seed.emplace(), 0)(word); });
    add_threads(command, request->threads);
  }
  if (mode == OpsMode::perf) add_runs(command, request->runs);
  if (mode == OpsMode::test) {
    add_option(command, "--save", "FOLDER", "Save each case's operands and results, as LINE.npz",
               set(request->save));
  }
  CLI::Option* json = command.add_flag("--json")->description("Print JSON");
  if (mode != OpsMode::perf) {
    add_option(command, "--output", "FORM", "console, csv or markdown",
               [printer](const std::string& name) { *printer = parse_ops_output(name); })
        ->excludes(json);
  }
  command.callback([json, request, printer] {
    const OpsReport report = survey_ops(*request, print_progress);
    print(*json ? as_json(report) : (*printer)(report));
    report.check_success();
  });
}

void add_ops(CLI::App& app) {
  CLI::App& ops = *app.add_subcommand("ops", "List, check or time cases of ggml's ops on a device");
  ops.require_subcommand(1);
  add_ops_mode(ops, OpsMode::support, "List which cases a device takes");
  add_ops_mode(ops, OpsMode::test, "Check them against the reference device");
  add_ops_mode(ops, OpsMode::perf, "Time them");
  add_ops_mode(ops, OpsMode::grad, "Check their gradients against finite differences");
}

void add_devices(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("devices", "List the devices, and why any is absent");
  print_report_of(command, [] { return DeviceReport(); });
}

int report_wrong_usage(const CLI::App& app, const CLI::ParseError& error) {
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  std::string message = error.what();
  if (const std::vector<std::string> unknown = app.remaining();
      chosen.empty() && !unknown.empty()) {
    message = text("expected a command, but found \"{}\"", unknown.front());
  }
  std::string command = "pippin";
  for (auto inner = chosen; !inner.empty(); inner = inner.front()->get_subcommands())
    command += " " + inner.front()->get_name();
  print_error(Error(message, text("see {} --help", command)));
  return kWrongUsage;
}

int run_command_line(int argc, char** argv) {
  CLI::App app("Compiles and runs neural networks.", "pippin");
  app.set_version_flag("--version", text("pippin {}", version()));
  app.require_subcommand(1);
  add_run(app);
  add_inspect(app);
  add_bench(app);
  add_plan(app);
  add_profile(app);
  add_compare(app);
  add_report(app);
  add_kernels(app);
  add_replay(app);
  add_ops(app);
  add_devices(app);
  try {
    app.parse(argc, argv);
    return 0;
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    return report_wrong_usage(app, error);
  }
}

}  // namespace
}  // namespace pippin

int main(int argc, char** argv) {
  try {
    return pippin::run_command_line(argc, argv);
  } catch (const std::exception& error) {
    pippin::print_error(error);
    return pippin::kFailure;
  }
}
