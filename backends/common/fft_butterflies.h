// Forward transforms of a few values in registers, in the C that OpenCL C shares. Each radix must
// be a constant, so that the loops unroll and the roots become numbers.
//
// The including file gives INLINE, UNROLL, CONSTANT for a table, `real`, and:
//   cx                        one or more complex values as re, im pairs, with +, - and a real *
//   cx_pair(a, b)             a in each real part, and b in each imaginary part
//   cx_swap(v)                the two parts exchanged
//   cx_multiply_add(a, b, c)  a * b + c, part by part
#ifndef TENON_COMMON_FFT_BUTTERFLIES_H
#define TENON_COMMON_FFT_BUTTERFLIES_H

#define MAX_RADIX 31

// The cosine and the sine of 2πk / radix, for k from 1 to half the radix.
#define ROOT(cosine, sine) {(real)(cosine), (real)(sine)}
CONSTANT real roots[MAX_RADIX + 1][MAX_RADIX / 2][2] = {
    [3] = {ROOT(-0.5, 0.8660254037844386)},
    [5] = {ROOT(0.30901699437494745, 0.9510565162951535),
           ROOT(-0.8090169943749475, 0.5877852522924731)},
    [7] = {ROOT(0.6234898018587335, 0.7818314824680298),
           ROOT(-0.2225209339563144, 0.9749279121818236),
           ROOT(-0.9009688679024191, 0.4338837391175581)},
    [8] = {ROOT(0.7071067811865476, 0.7071067811865476), ROOT(0, 1.0),
           ROOT(-0.7071067811865476, 0.7071067811865476), ROOT(-1.0, 0)},
    [9] = {ROOT(0.766044443118978, 0.6427876096865394),
           ROOT(0.17364817766693036, 0.984807753012208), ROOT(-0.5, 0.8660254037844386),
           ROOT(-0.9396926207859084, 0.3420201433256687)},
    [11] = {ROOT(0.8412535328311812, 0.5406408174555976),
            ROOT(0.41541501300188644, 0.9096319953545183),
            ROOT(-0.14231483827328514, 0.9898214418809327),
            ROOT(-0.6548607339452851, 0.7557495743542583),
            ROOT(-0.9594929736144974, 0.28173255684142967)},
    [13] = {ROOT(0.8854560256532099, 0.46472317204376856),
            ROOT(0.5680647467311558, 0.8229838658936564),
            ROOT(0.12053668025532305, 0.992708874098054),
            ROOT(-0.3546048870425356, 0.9350162426854148),
            ROOT(-0.7485107481711011, 0.6631226582407952),
            ROOT(-0.970941817426052, 0.23931566428755777)},
    [16] = {ROOT(0.9238795325112867, 0.3826834323650898),
            ROOT(0.7071067811865476, 0.7071067811865476),
            ROOT(0.3826834323650898, 0.9238795325112867), ROOT(0, 1.0),
            ROOT(-0.3826834323650898, 0.9238795325112867),
            ROOT(-0.7071067811865476, 0.7071067811865476),
            ROOT(-0.9238795325112867, 0.3826834323650898), ROOT(-1.0, 0)},
    [17] = {ROOT(0.9324722294043558, 0.3612416661871529),
            ROOT(0.7390089172206591, 0.6736956436465572),
            ROOT(0.44573835577653825, 0.8951632913550623),
            ROOT(0.092268359463302, 0.9957341762950345),
            ROOT(-0.2736629900720829, 0.961825643172819),
            ROOT(-0.6026346363792564, 0.7980172272802395),
            ROOT(-0.8502171357296141, 0.5264321628773558),
            ROOT(-0.9829730996839018, 0.18374951781657034)},
    [19] = {ROOT(0.9458172417006346, 0.3246994692046835),
            ROOT(0.7891405093963936, 0.6142127126896678),
            ROOT(0.5469481581224269, 0.8371664782625285),
            ROOT(0.24548548714079915, 0.9694002659393304),
            ROOT(-0.08257934547233232, 0.9965844930066698),
            ROOT(-0.4016954246529695, 0.9157733266550574),
            ROOT(-0.6772815716257411, 0.7357239106731316),
            ROOT(-0.8794737512064891, 0.47594739303707356),
            ROOT(-0.9863613034027223, 0.1645945902807339)},
    [23] = {ROOT(0.9629172873477992, 0.2697967711570243),
            ROOT(0.8544194045464886, 0.5195839500354336),
            ROOT(0.6825531432186541, 0.7308359642781241),
            ROOT(0.46006503773115215, 0.8878852184023752),
            ROOT(0.20345601305263378, 0.9790840876823229),
            ROOT(-0.06824241336467098, 0.9976687691905392),
            ROOT(-0.33487961217098616, 0.9422609221188205),
            ROOT(-0.5766803221148672, 0.816969893010442),
            ROOT(-0.7757112907044198, 0.6310879443260528),
            ROOT(-0.917211301505453, 0.39840108984624145),
            ROOT(-0.9906859460363308, 0.1361666490962466)},
    [25] = {ROOT(0.9685831611286311, 0.2486898871648548),
            ROOT(0.8763066800438636, 0.48175367410171527),
            ROOT(0.7289686274214116, 0.6845471059286887),
            ROOT(0.5358267949789967, 0.8443279255020151),
            ROOT(0.30901699437494745, 0.9510565162951535),
            ROOT(0.06279051952931337, 0.9980267284282716),
            ROOT(-0.18738131458572463, 0.9822872507286887),
            ROOT(-0.42577929156507266, 0.9048270524660196),
            ROOT(-0.6374239897486897, 0.7705132427757893),
            ROOT(-0.8090169943749475, 0.5877852522924731),
            ROOT(-0.9297764858882515, 0.368124552684678),
            ROOT(-0.9921147013144779, 0.12533323356430426)},
    [29] = {ROOT(0.9766205557100867, 0.21497044021102407),
            ROOT(0.907575419670957, 0.4198891015602646),
            ROOT(0.7960930657056438, 0.6051742151937651),
            ROOT(0.6473862847818277, 0.7621620551276365),
            ROOT(0.46840844069979015, 0.8835120444460229),
            ROOT(0.2675283385292208, 0.9635499925192229),
            ROOT(0.054138908585417526, 0.9985334138511238),
            ROOT(-0.16178199655276473, 0.9868265225415261),
            ROOT(-0.37013815533991434, 0.9289767198167914),
            ROOT(-0.5611870653623824, 0.8276889981568906),
            ROOT(-0.7259954919231308, 0.6876994588534233),
            ROOT(-0.8568571761675893, 0.5155538571770217),
            ROOT(-0.9476531711828025, 0.31930153013597995),
            ROOT(-0.9941379571543596, 0.10811901842394177)},
    [31] = {ROOT(0.9795299412524945, 0.2012985200886601),
            ROOT(0.9189578116202306, 0.39435585511331855),
            ROOT(0.8207634412072763, 0.5712682150947923),
            ROOT(0.6889669190756865, 0.72479278722912),
            ROOT(0.5289640103269625, 0.8486442574947509),
            ROOT(0.3473052528448203, 0.9377521321470804),
            ROOT(0.15142777750457667, 0.9884683243281114),
            ROOT(-0.05064916883871271, 0.9987165071710528),
            ROOT(-0.25065253225872053, 0.9680771188662043),
            ROOT(-0.4403941515576343, 0.8978045395707417),
            ROOT(-0.6121059825476628, 0.7907757369376985),
            ROOT(-0.7587581226927909, 0.6513724827222223),
            ROOT(-0.8743466161445821, 0.48530196253108104),
            ROOT(-0.9541392564000488, 0.29936312297335793),
            ROOT(-0.9948693233918952, 0.10116832198743218)},
};

// `butterfly` takes the primes up to MAX_RADIX, 4, and those products of two of them that are
// coprime or have a row above.
#define FIRST_FACTOR(r) \
  ((r) % 4 == 0 ? 4 : (r) % 2 == 0 ? 2 : (r) % 3 == 0 ? 3 : (r) % 5 == 0 ? 5 : (r))

INLINE void butterfly_4(cx *v) {
  const cx even = v[0] + v[2];
  const cx odd = v[1] + v[3];
  const cx near = v[0] - v[2];
  const cx far = cx_swap(v[1] - v[3]);
  v[0] = even + odd;
  v[1] = cx_multiply_add(far, cx_pair(1, -1), near);
  v[2] = even - odd;
  v[3] = cx_multiply_add(far, cx_pair(-1, 1), near);
}

INLINE real root_part(const int power, const int radix, const int part) {
  const int k = power % radix;
  if (2 * k <= radix) return roots[radix][k - 1][part];
  return part == 0 ? roots[radix][radix - k - 1][0] : -roots[radix][radix - k - 1][1];
}

INLINE cx cosine_of(const int k, const int radix) {
  return cx_pair(root_part(k, radix, 0), root_part(k, radix, 0));
}

// Turns swapped parts into the product with -i times the sine.
INLINE cx sine_of(const int k, const int radix) {
  return cx_pair(root_part(k, radix, 1), -root_part(k, radix, 1));
}

// Values at opposite positions share their cosines and sines, and so do opposite bins. The sums of
// all bins advance together, so that none waits for its own last step.
INLINE void butterfly_odd(const int radix, cx *v) {
  const int middle = radix / 2;
  cx differences[MAX_RADIX / 2 + 1];
  cx even[MAX_RADIX / 2 + 1];
  cx odd[MAX_RADIX / 2 + 1];
  UNROLL for (int k = 1; k <= middle; k++) even[k] = v[0];
  UNROLL for (int j = 1; j <= middle; j++) {
    const cx sum = v[j] + v[radix - j];
    differences[j] = cx_swap(v[j] - v[radix - j]);
    v[0] += sum;
    UNROLL for (int k = 1; k <= middle; k++) even[k] =
        cx_multiply_add(sum, cosine_of(j * k, radix), even[k]);
  }
  if (radix == 3) {
    v[1] = cx_multiply_add(differences[1], sine_of(1, radix), even[1]);
    v[2] = cx_multiply_add(differences[1], sine_of(2, radix), even[1]);
    return;
  }
  UNROLL for (int k = 1; k <= middle; k++) odd[k] = differences[1] * sine_of(k, radix);
  UNROLL for (int j = 2; j <= middle; j++) {
    UNROLL for (int k = 1; k <= middle; k++) odd[k] =
        cx_multiply_add(differences[j], sine_of(j * k, radix), odd[k]);
  }
  UNROLL for (int k = 1; k <= middle; k++) {
    v[k] = even[k] + odd[k];
    v[radix - k] = even[k] - odd[k];
  }
}

INLINE void butterfly_simple(const int radix, cx *v) {
  if (radix == 2) {
    const cx difference = v[0] - v[1];
    v[0] += v[1];
    v[1] = difference;
  } else if (radix == 4) {
    butterfly_4(v);
  } else {
    butterfly_odd(radix, v);
  }
}

// v * exp(-2πi k / radix)
INLINE cx rotated(cx v, const int k, const int radix) {
  if (k == 0) return v;
  if (4 * k == radix) return cx_swap(v) * cx_pair(1, -1);
  return cx_multiply_add(cx_swap(v), sine_of(k, radix), v * cosine_of(k, radix));
}

// Two coprime factors need no rotations between them, by Good's mapping of the positions.
INLINE void butterfly(const int radix, cx *v) {
  const int rows = FIRST_FACTOR(radix);
  const int columns = radix / rows;
  if (columns == 1) {
    butterfly_simple(radix, v);
    return;
  }
  const bool is_coprime = rows % columns != 0;
  cx grid[MAX_RADIX];
  UNROLL for (int column = 0; column < columns; column++) {
    cx line[5];
    UNROLL for (int row = 0; row < rows; row++) line[row] =
        v[(row * columns + column * (is_coprime ? rows : 1)) % radix];
    butterfly_simple(rows, line);
    UNROLL for (int row = 0; row < rows; row++) grid[row * columns + column] =
        rotated(line[row], is_coprime ? 0 : row * column, radix);
  }
  UNROLL for (int start = 0; start < radix; start += columns)
      butterfly_simple(columns, grid + start);
  UNROLL for (int k = 0; k < radix; k++) v[k] =
      grid[k % rows * columns + (is_coprime ? k % columns : k / rows)];
}

#endif
