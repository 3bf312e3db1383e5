"""hls/common/stream.h. Vendors' headers are stood in for, so this shows which types are chosen, no more."""

import shutil
import subprocess

import pytest

from pynq_cpsos.nn.spec import KERNEL

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")

HLS = KERNEL.source.parent.parent
UNCOPYABLE = """
template <typename T> struct NAME {
    NAME(); CONSTRUCTOR NAME(const NAME&) = delete; T read(); void write(const T&);
};
"""


def compile_cpp(folder, text, *flags):
    (folder / "main.cpp").write_text(f'#include <type_traits>\n#include "common/stream.h"\n{text}')
    command = ["g++", "-std=c++14", f"-I{HLS}", f"-I{folder}", "main.cpp", *flags]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_simulation_checks_order_emptiness_leftovers_and_direction(tmp_path):
    compile_cpp(
        tmp_path,
        """
        #include <cstdio>
        template <typename S, typename = int> struct Reads : std::false_type {};
        template <typename S> struct Reads<S, decltype(std::declval<S&>().read())> : std::true_type {};
        template <typename S, typename = void> struct Writes : std::false_type {};
        template <typename S> struct Writes<S, decltype(std::declval<S&>().write(1))> : std::true_type {};
        template <typename S> constexpr bool copies =
            std::is_copy_constructible<S>() || std::is_copy_assignable<S>();

        static_assert(Reads<StreamIn<int>>() && !Writes<StreamIn<int>>(), "");
        static_assert(Writes<StreamOut<int>>() && !Reads<StreamOut<int>>(), "");
        static_assert(!std::is_convertible<StreamIn<int>&, Stream<int>&>(), "");
        static_assert(!copies<Stream<int>> && !copies<StreamIn<int>> && !copies<StreamOut<int>>, "");

        void attempt(int written, int read) {
            uint64_t traffic[2];
            const char* fault = simulation::run(nullptr, nullptr, 0, traffic, [&] {
                StreamIn<int> NAMED(in);
                Stream<int> NAMED(link);
                StreamOut<int> NAMED(out);
                for (int i = 0; i < written; ++i) feed(in, i), link.write(in.read());
                for (int i = 0; i < read; ++i) out.write(link.read()), std::printf("%d ", drain(out));
            });
            std::puts(fault ? fault : "fine");
        }
        int main() { attempt(2, 2), attempt(1, 2), attempt(2, 1); }
        """,
    )
    assert subprocess.run([tmp_path / "a.out"], capture_output=True, text=True).stdout.splitlines() == [
        "0 1 fine",
        "0 it read link while that was empty",
        "0 data was left in link",
    ]


@pytest.mark.parametrize(
    ("macro", "header", "space", "names", "constructor", "links"),
    [
        (
            "__INTELFPGA_COMPILER__",
            "HLS/hls.h",
            "ihc",
            ["stream", "stream_in", "stream_out"],
            "",
            "nn::data1.read();",
        ),
        ("__SYNTHESIS__", "hls_stream.h", "hls", ["stream"] * 3, "NAME(const char*);", ""),
    ],
    ids=["intel", "vitis"],
)
def test_each_compiler_gets_its_own_types(macro, header, space, names, constructor, links, tmp_path):
    classes = "".join(UNCOPYABLE.replace("CONSTRUCTOR", constructor).replace("NAME", n) for n in set(names))
    (tmp_path / header).parent.mkdir(exist_ok=True)
    (tmp_path / header).write_text(f"namespace {space} {{{classes}}}")
    checks = "".join(
        f'static_assert(std::is_same<{ours}<int>, {space}::{theirs}<int>>(), "");'
        for ours, theirs in zip(["Stream", "StreamIn", "StreamOut"], names, strict=True)
    )
    text = f'#include "{KERNEL.source}"\n{checks} void links_at_file_scope() {{ {links} }}'
    compile_cpp(tmp_path, text, f"-D{macro}", "-fsyntax-only")
