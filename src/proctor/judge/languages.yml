# One entry a language. `host` says how it runs with this machine's toolchain, and `images` how it
# runs in ALE-Bench's image of each judge version that has it. Both are laid over the other fields,
# which languages.py explains. `{name}` in a command stands for that one of its `tools`.
#
# These passed `self_test` on Debian 12, as tests/judge/test_languages.py repeats: g++ 12.2 and 16.2,
# Python 3.11.7, PyPy 7.3.11, Rust 1.95, Bash 5.2, .NET 10.0, fish 3.6, gfortran 12.2, Go 1.19,
# GHC 9.0, Node 20.20, TypeScript 4.8, Julia 1.12, Lean 4.33, OCaml 4.13 and Perl 5.36.
# .NET needs /proc, so it fails under Landlock.

cpp17: &cpp
  title: C++17
  tags: [cpp, c++, cxx, cc, cpp17, cpp20, cpp23, c++17, c++20, c++23]
  whole: '\bmain\s*\('
  source: Main.cpp
  artefacts: [a.out]
  run: ./a.out
  self_test: |
    #include <cstdio>
    int main() { int a, b; if (std::scanf("%d %d", &a, &b) == 2) std::printf("%d\n", a + b); }
  tools: {g++: g++}
  install: apt install g++
  survey: |
    {g++} --version | sed -E 's/^[^ ]*g\+\+[^ ]*/g++/; q'
    cxx="{g++} -x c++ -std=gnu++17 -I/opt/ac-library -I/opt/boost/gcc/include -I/usr/include/eigen3"
    has() {
      echo "#include <$2>" | $cxx -fsyntax-only - || return 0
      echo "$1 $(printf '#include <%s>\n%s\n' "$2" "${3:--}" | $cxx -E -P - | tail -n 1 | tr -d ' "' | tr _ .)"
    }
    has 'AC Library' atcoder/dsu
    has Boost boost/version.hpp BOOST_LIB_VERSION
    has Eigen Eigen/Core 'EIGEN_WORLD_VERSION . EIGEN_MAJOR_VERSION . EIGEN_MINOR_VERSION'
    [ -z "$NO_GMP" ] && has GMP gmpxx.h '__GNU_MP_VERSION . __GNU_MP_VERSION_MINOR'
    has range-v3 range/v3/version.hpp 'RANGE_V3_MAJOR . RANGE_V3_MINOR'
    has Abseil absl/base/config.h ABSL_LTS_RELEASE_VERSION
    has immer immer/config.hpp
    has unordered_dense ankerl/unordered_dense.h
  host: &cpp_host
    environment: {STANDARD: gnu++17}
    build: >-
      {g++} -std=$STANDARD -O2 -DONLINE_JUDGE -DATCODER -Wall -Wextra -march=native -pthread
      -fconstexpr-depth=1024 -fconstexpr-loop-limit=2147483647 -fconstexpr-ops-limit=2147483647
      -I/usr/include/eigen3 -o a.out Main.cpp
      $({g++} -print-file-name=libgmpxx.so | grep -q / && echo -Wl,--as-needed -lgmpxx -lgmp)
  images:
    201907: &cpp17_image
      environment: {NO_GMP: "1"}
      build: >-
        g++ -std=gnu++17 -Wall -Wextra -O2 -DONLINE_JUDGE -I/opt/boost/gcc/include
        -L/opt/boost/gcc/lib -I/opt/ac-library -o a.out Main.cpp
    202301: *cpp17_image

cpp20:
  <<: *cpp
  title: C++20
  host: {<<: *cpp_host, environment: {STANDARD: gnu++20}}
  images:
    202301: &cpp20_image
      tools: {g++: g++-12}
      environment: {STANDARD: gnu++20}
      build: >-
        g++-12 -std=$STANDARD -O2 -DONLINE_JUDGE -DATCODER -Wall -Wextra -mtune=native -march=native
        -fconstexpr-depth=2147483647 -fconstexpr-loop-limit=2147483647
        -fconstexpr-ops-limit=2147483647 -I/opt/ac-library -I/opt/boost/gcc/include
        -L/opt/boost/gcc/lib -o a.out Main.cpp -lgmpxx -lgmp -I/usr/include/eigen3

cpp23:
  <<: *cpp
  title: C++23
  host: {<<: *cpp_host, environment: {STANDARD: gnu++2b}}
  images:
    202301: {<<: *cpp20_image, environment: {STANDARD: gnu++2b}}
    202510:
      environment:
        PATH: /opt/gcc-15.2.0/bin
        LD_LIBRARY_PATH: /opt/gcc-15.2.0/lib64:/opt/gcc-15.2.0/lib
        CPLUS_INCLUDE_PATH: /opt/gcc-15.2.0/include
      build: >-
        G=/opt/gcc-15.2.0; g++ ./Main.cpp -o a.out -DATCODER -DNOMINMAX -DONLINE_JUDGE
        -DOR_PROTO_DLL= -DPROTOBUF_USE_DLLS -DUSE_BOP -DUSE_CBC -DUSE_CLP -DUSE_GLOP -DUSE_LP_PARSER
        -DUSE_MATH_OPT -DUSE_PDLP -DUSE_SCIP -I$G/include -I$G/include/torch/csrc/api/include -O2
        -Wall -Wextra -fconstexpr-depth=1024 -fconstexpr-loop-limit=524288
        -fconstexpr-ops-limit=2097152 -flto=auto -fmodules -ftrivial-auto-var-init=zero
        -march=native -pthread -std=gnu++23 -Wl,--as-needed -L$G/lib64 -Wl,-R$G/lib64 -L$G/lib
        -Wl,-R$G/lib -fopenmp -lstdc++exp -Wl,--start-group
        $(ls $G/lib $G/lib64 | sed -nE 's/^lib((absl|boost)_[a-z0-9_]+)\.(a|so)$/-l\1/p' | sort -u)
        -lgmpxx -lgmp -lortools -lCbc -lCbcSolver -lCgl -lClp -lClpSolver -lCoinUtils -lGLPK -lOsi
        -lOsiCbc -lOsiClp -lhighs -lscip -lz -lbz2 -lprotobuf -lutf8_validity -lutf8_range -lre2
        -lrt -lz3 -l_lightgbm -ltorch -ltorch_cpu -lc10 -Wl,--end-group

python: &python
  title: Python
  tags: [python, python3, py, py3]
  whole: '\binput\b|\bstdin\b|\b(open|read)\(0\b'
  source: Main.py
  build: '{python} -m py_compile Main.py'
  artefacts: [Main.py]
  run: '{python} -X int_max_str_digits=0 Main.py'
  self_test: print(sum(map(int, input().split())))
  tools: {python: python3}
  install: apt install python3
  survey: |
    {python} -c 'import importlib, platform
    print(platform.python_implementation(), platform.python_version())
    for name in """numpy scipy numba networkx sklearn sympy mpmath sortedcontainers more_itertools
            bitarray shapely pulp ortools z3 gmpy2 atcoder""".split():
        try:
            print(name, getattr(importlib.import_module(name), "__version__", "-"), flush=True)
        except Exception:
            pass'
  host: {}
  images:
    201907: {tools: {python: python3.8}, run: python3.8 Main.py}
    202301: {tools: {python: python3.11}, run: python3.11 Main.py}
    202510: {tools: {python: python3.13}}

pypy:
  <<: *python
  title: Python (PyPy)
  tags: [pypy, pypy3, python, python3, py, py3]
  tools: {python: pypy3}
  install: apt install pypy3
  images: {202510: {}}

rust:
  title: Rust
  tags: [rust, rs]
  whole: '\bfn\s+main\s*\('
  source: src/main.rs
  artefacts: [target/release/main]
  run: ./target/release/main
  self_test: |
    fn main() {
        let mut line = String::new();
        std::io::stdin().read_line(&mut line).unwrap();
        println!("{}", line.split_whitespace().map(|n| n.parse::<i32>().unwrap()).sum::<i32>());
    }
  install: apt install rustc
  host:
    tools: {rustc: rustc, cc: cc}
    build: >-
      mkdir -p target/release && {rustc} --edition 2021 -C opt-level=3 -C strip=symbols
      -C linker={cc} -o target/release/main src/main.rs
    survey: '{rustc} --version'
  images:
    201907: &rust_image
      build: RUST_BACKTRACE=0 cargo build --release --quiet --offline
      survey: |
        rustc --version
        sed -nE '/^\[dependencies/,$ s/^([[:alnum:]_-]+) *= *[^0-9]*([0-9][0-9.]*).*/\1 \2/p' Cargo.toml
    202301: *rust_image
    202510: *rust_image

bash:
  title: Bash
  tags: [bash, sh, shell]
  whole: '\b(read|mapfile|readarray|awk)\b|/dev/stdin|\$\(cat\)'
  source: Main.bash
  build: '{bash} -n Main.bash'
  artefacts: [Main.bash]
  run: '{bash} Main.bash'
  self_test: read -r a b; echo $((a + b))
  tools: {bash: bash}
  install: apt install bash
  survey: '{bash} --version | head -n 1'
  host: {}
  images: {202510: {}}

csharp:
  title: C#
  tags: [csharp, cs, c#]
  whole: '\bMain\s*\(|\bConsole\s*\.\s*(Read|In\b|OpenStandardInput)'
  source: Main.cs
  artefacts: [publish]
  run: '{dotnet} publish/Main.dll'
  self_test: |
    var words = System.Console.ReadLine().Split(' ');
    System.Console.WriteLine(int.Parse(words[0]) + int.Parse(words[1]));
  tools: {dotnet: dotnet}
  install: micromamba install -c conda-forge dotnet-sdk
  host:
    caveat: .NET needs /proc, so it does not run under Landlock.
    environment:
      DOTNET_EnableWriteXorExecute: "0"
      DOTNET_EnableDiagnostics: "0"
      DOTNET_SYSTEM_GLOBALIZATION_INVARIANT: "1"
    # The compiler alone: a project would want to restore packages from the network.
    build: |
      root=$(dirname {dotnet}); mkdir publish
      newest() { printf '%s\n' "$@" | sort -V | tail -n 1; }
      runtime=$(newest "$root"/shared/Microsoft.NETCore.App/*)
      printf '"-r:%s"\n' "$(newest "$root"/packs/Microsoft.NETCore.App.Ref/*)"/ref/*/*.dll > references
      printf 'global using System%s;\n' '' .IO .Linq .Collections.Generic .Threading > Usings.cs
      echo '{"runtimeOptions": {"framework":
        {"name": "Microsoft.NETCore.App", "version": "'"${runtime##*/}"'"}}}' > publish/Main.runtimeconfig.json
      {dotnet} "$(newest "$root"/sdk/*/Roslyn/bincore/csc.dll)" -nologo -optimize -unsafe \
        -out:publish/Main.dll @references Usings.cs Main.cs
    survey: echo .NET SDK $({dotnet} --list-sdks | tail -n 1 | cut -d ' ' -f 1)
  images:
    202510:
      environment:
        PATH: /opt/dotnet:/opt/dotnet/tools
        DOTNET_ROOT: /opt/dotnet
        DOTNET_EnableWriteXorExecute: "0"
        DOTNET_CLI_TELEMETRY_OPTOUT: "1"
      build: dotnet publish -c Release -o publish --no-restore --nologo -v q --tl:off
      survey: |
        echo .NET SDK $(dotnet --version)
        sed -nE 's/.*PackageReference Include="([^"]+)" Version="([^"]+)".*/\1 \2/p' *.csproj

fish:
  title: fish
  tags: [fish]
  whole: '\bread\b|\bcat\b'
  source: Main.fish
  build: '{fish} -n Main.fish || exit 1'
  artefacts: [Main.fish]
  run: '{fish} Main.fish'
  self_test: read a b; math $a + $b
  tools: {fish: fish}
  install: apt install fish
  survey: '{fish} --version'
  host: {run: '{fish} --no-config Main.fish'}
  images: {202510: {}}

fortran:
  title: Fortran
  tags: [fortran, f90, f95, f03, f08, fortran90]
  whole: '(?im)^\s*(end\s*)?program\b'
  source: Main.f90
  artefacts: [a.out]
  run: ./a.out
  self_test: |
    program main
      integer :: a, b
      read *, a, b
      print *, a + b
    end program
  tools: {gfortran: gfortran}
  install: apt install gfortran
  survey: '{gfortran} --version | head -n 1'
  host:
    build: '{gfortran} -O2 -cpp -ffree-line-length-none Main.f90 -o a.out'
  images:
    202510:
      tools: {gfortran: gfortran-14}
      build: >-
        gfortran-14 -I/workdir -I/usr/local/include -L/usr/local/lib -Wl,-rpath,/usr/local/lib -O2
        -cpp -ffree-line-length-none -std=f2023 Main.f90 -lstdlib -o a.out

go:
  title: Go
  tags: [go, golang]
  whole: '\bfunc\s+main\s*\('
  source: main.go
  artefacts: [a.out]
  run: ./a.out
  self_test: |
    package main
    import "fmt"
    func main() { var a, b int; fmt.Scan(&a, &b); fmt.Println(a + b) }
  tools: {go: go}
  install: apt install golang-go
  survey: |
    {go} version
    sed -nE 's/^(require)?[[:space:]]+([^ ]+) v([^ ]+)$/\2 \3/p' go.mod
  host:
    environment: {CGO_ENABLED: "0", GOTOOLCHAIN: local, GOMAXPROCS: "2", GOFLAGS: -buildvcs=false}
    build: |
      export GOCACHE="$TMPDIR/cache"; cp -Rs "$WARM_CACHE" "$GOCACHE" && rm -f "$GOCACHE/trim.txt"
      GOPROXY=off GO111MODULE=on {go} build -o a.out main.go
  images:
    202510:
      environment: {PATH: /opt/go/bin}
      build: GOPROXY=off GO111MODULE=on go build -o a.out main.go

haskell:
  title: Haskell
  tags: [haskell, hs]
  whole: '(?m)^main\s*(::|=)'
  source: submission/app/Main.hs
  artefacts: [main]
  run: ./main
  self_test: main = getLine >>= print . sum . map read . words
  tools: {ghc: ghc}
  install: apt install ghc
  host:
    build: '{ghc} -v0 -O2 -optl-s -o main submission/app/Main.hs'
    survey: |
      echo GHC $({ghc} --numeric-version)
      ls "$({ghc} --print-global-package-db)" | sed -nE \
        's/^(array|bytestring|containers|deepseq|mtl|primitive|random|text|time|transformers|unordered-containers|vector|vector-algorithms)-([0-9.]*[0-9]).*conf$/\1 \2/p'
  images:
    202510:
      environment: {PATH: /opt/.ghcup/bin}
      build: cd submission && cabal v2-build --offline && cp $(cabal list-bin main) ../main
      survey: |
        echo GHC $(ghc --numeric-version)
        sed -nE 's/^[ ,]*([[:alnum:]-]+) *[=^>]+= *([0-9.]+).*/\1 \2/p' submission/*.cabal

javascript: &javascript
  title: JavaScript (Node.js)
  tags: [javascript, js, node, nodejs]
  whole: '\bstdin\b|\bread(File)?Sync\s*\(|\breadline\b'
  source: Main.js
  build: '{node} --check Main.js'
  artefacts: [Main.js]
  run: '{node} --stack-size=1048576 Main.js ONLINE_JUDGE ATCODER'
  self_test: |
    const [a, b] = require("fs").readFileSync("/dev/stdin", "utf8").split(" ").map(Number);
    console.log(a + b);
  tools: {node: node}
  install: apt install nodejs
  survey: echo Node.js $({node} --version)
  host: &node_host
    environment: {OPENSSL_CONF: /dev/null}
  images:
    202510: &node_image
      run: sh node.sh 1048576 Main.js ONLINE_JUDGE ATCODER
      survey: |
        echo Node.js $(node --version)
        node -p 'Object.entries(require("./package.json").dependencies).map(p => p.join(" ")).join("\n")'

typescript:
  <<: *javascript
  title: TypeScript (Node.js)
  tags: [typescript, ts]
  source: Main.ts
  self_test: |
    import * as fs from "fs";
    const [a, b]: number[] = fs.readFileSync("/dev/stdin", "utf8").split(" ").map(Number);
    console.log(a + b);
  tools: {node: node, tsc: tsc}
  install: apt install nodejs node-typescript
  host:
    <<: *node_host
    # Node's own types are seldom installed, so only errors of syntax (TS1000 to TS1999) count.
    build: |
      {tsc} Main.ts --target ES2022 --module commonjs --skipLibCheck > log
      ! grep -E 'error TS1[0-9]{3}:' log
    survey: echo TypeScript $({tsc} --version | cut -d ' ' -f 2), Node.js $({node} --version)
  images:
    202510:
      <<: *node_image
      build: >-
        tsc Main.ts --target ESNext --moduleResolution nodenext --module NodeNext --noEmitOnError
        --pretty false

julia:
  title: Julia
  tags: [julia, jl]
  whole: '\breadlines?\s*\(|\bstdin\b|\beachline\b'
  source: Main.jl
  build: >-
    {julia} --startup-file=no -e 'code = Meta.parse("begin " * read("Main.jl", String) * "\nend");
    code.head == :incomplete && error(code.args[1])'
  artefacts: [Main.jl]
  run: '{julia} --startup-file=no --history-file=no Main.jl'
  self_test: println(sum(parse.(Int, split(readline()))))
  tools: {julia: julia}
  install: micromamba install -c conda-forge julia
  survey: '{julia} --version'
  host: {}
  images:
    202510:
      environment:
        PATH: /workdir/.juliaup/bin:/opt/juliaup/bin
        JULIA_DEPOT_PATH: /workdir/.julia:/opt/julia
      writes_to_image: true # juliaup takes a lock there.
      run: julia --threads=auto --startup-file=no --history-file=no Main.jl

lean:
  title: Lean 4
  tags: [lean, lean4]
  whole: '\bdef\s+main\b'
  source: atcoder/Main.lean
  self_test: |
    def main : IO Unit := do
      let line ← (← IO.getStdin).getLine
      let words := (line.replace "\n" "").splitOn " "
      IO.println (words.foldl (fun sum word => sum + word.toNat!) 0)
  tools: {lean: lean, leanc: leanc}
  install: micromamba install -c conda-forge lean4
  survey: '{lean} --version'
  host:
    build: '{lean} -c main.c atcoder/Main.lean && {leanc} -O2 -s -o main main.c'
    artefacts: [main]
    run: ./main
  images:
    202510:
      environment: {PATH: /workdir/.elan/bin:/root/.elan/bin}
      build: cd atcoder && lake -q build
      artefacts: [atcoder/.lake/build/bin/atcoder]
      run: ./atcoder/.lake/build/bin/atcoder
      survey: cd atcoder && lean --version

ocaml:
  title: OCaml
  tags: [ocaml, ml]
  whole: '\blet\s+(\(\)|_)\s*=|\b(scanf|read_line|read_int)\b'
  source: main.ml
  artefacts: [a.out]
  run: ./a.out
  self_test: let () = Scanf.scanf " %d %d" (fun a b -> print_int (a + b))
  tools: {ocamlfind: ocamlfind}
  install: apt install ocaml ocaml-findlib
  host:
    environment: {PACKAGES: str unix num zarith threads containers core iter batteries}
    build: >-
      {ocamlfind} ocamlopt -O2 -o a.out main.ml -linkpkg -thread
      $(for name in $PACKAGES; do {ocamlfind} query -qe -qo $name && echo -package $name; done)
    survey: |
      echo OCaml $({ocamlfind} ocamlopt -version)
      for name in $PACKAGES; do {ocamlfind} query -format '%p %v' $name | grep -v '\['; done
  images:
    202510:
      build: >-
        eval "$(opam env --switch=5.3.0+flambda)"; ocamlfind ocamlopt -O2 -o a.out main.ml -linkpkg
        -thread -package str,num,zarith,threads,containers,core,iter,batteries
      survey: |
        eval "$(opam env --switch=5.3.0+flambda)"; echo OCaml $(ocamlfind ocamlopt -version)
        ocamlfind query -format '%p %v' num zarith containers core iter batteries

perl:
  title: Perl
  tags: [perl, pl]
  whole: '<>|\bSTDIN\b|\breadline\b'
  source: Main.pl
  build: '{perl} -c Main.pl || exit 1'
  artefacts: [Main.pl]
  run: '{perl} Main.pl'
  self_test: my ($x, $y) = split " ", <STDIN>; print $x + $y;
  tools: {perl: perl}
  install: apt install perl
  survey: '{perl} -e ''print "Perl $^V\n"'''
  host: {}
  images: {202510: {}}
