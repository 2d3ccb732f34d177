{{/* Fails if a value, or any value below it, holds a key or a keystore that may hold one.
     Takes name, value, and live: the inline sources that the default bundle has now. */}}
{{- define "trustloom.refuseKeys" -}}
{{- if kindIs "map" .value }}
  {{- range $key, $value := .value }}
    {{- include "trustloom.refuseKeys" (dict "name" (print $.name "." $key | trimPrefix ".") "value" $value "live" $.live) }}
  {{- end }}
{{- else if kindIs "slice" .value }}
  {{- range $index, $value := .value }}
    {{- include "trustloom.refuseKeys" (dict "name" (printf "%s[%d]" $.name $index) "value" $value "live" $.live) }}
  {{- end }}
{{- else if and (kindIs "string" .value) (ge (len .value) 48) }}
  {{- /* Helm spoils a binary ca when it stores it. trustloom.inlineCA then takes the live one in its place. */}}
  {{- $isSpoiledCA := and (eq .name "ca") (regexMatch "^(30)?efbfbd" (trunc 4 .value | printf "%x")) }}
  {{- $isSource := and (regexMatch "^(ca|sources.*inline)$" .name) (not $isSpoiledCA) }}
  {{- $found := include "trustloom.secretsIn" (dict "data" .value "isSource" $isSource "layers" 4) }}
  {{- if contains "key;" $found }}
    {{- fail (printf "%s holds a private key, which would stay in Helm's history for others to read. Pass a file with certificates only." .name) }}
  {{- else if and $found (not (has .value .live)) (not (has (b64enc .value) .live)) }}
    {{- fail (printf "%s is a keystore or another binary file that may hold a private key, which would stay in Helm's history for others to read. Run trustloom bundle FILE > ca.pem, and pass ca.pem. If the store has a key or a password, that command says how to export its certificates. For BCFKS and BKS, use keytool -exportcert -rfc." .name) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Prints "key;" for a private key in data, and "store;" for what cannot be shown to have none.
     Takes data, isSource if all of it should be a certificate file, and how many layers of base64 to look under. */}}
{{- define "trustloom.secretsIn" -}}
{{- $hex := printf "%x" .data }}
{{- /* Dropping NULs uncovers UTF-16. */}}
{{- $text := replace "\x00" "" .data }}
{{- $isPEM := contains "BEGIN" $text }}

{{- /* In DER, a key starts with a short version number or, if it is encrypted, with a PKCS#5 or PKCS#12 cipher.
       A certificate starts with a long sequence, a PKCS#7 file with an identifier, and a PKCS#12 file with version 3. */}}
{{- $startsAsKey := regexMatch "^30([0-7].|81..|82....)(02010[01](30|02|04)|30..06..2a864886f70d01(05|0c))" $hex }}
{{- /* These identifiers mark what is encrypted, as in PKCS#12 and BCFKS, and each PKCS#12 bag that is not for a certificate. */}}
{{- $hasClosedPart := regexMatch "2a864886f70d01(05|070[36]|0c01|0c0a010[1256])" $hex }}
{{- $javaStores := regexFindAll "(feedfeed|cececece)0000000[12]" $hex 2 }}
{{- if or $startsAsKey (regexMatch "-----BEGIN [A-Z0-9 ]*PRIVATE KEY|PuTTY-User-Key-File" $text) }}
  {{- print "key;" }}
{{- else if or $hasClosedPart (gt (len $javaStores) 1) }}
  {{- print "store;" }}
{{- else if regexMatch "0201(00028[12]..(..)?00|0104(20|30|42)|0030(0d06092a864886f70d010101|..06072a8648ce3d0201|0506032b657.04))" $hex }}
  {{- /* An RSA, EC or PKCS#8 key follows something else. */}}
  {{- print "key;" }}
{{- else if $javaStores }}
  {{- if not (include "trustloom.isJavaTrustStore" $hex) }}store;{{ end }}
{{- else if and .isSource (not $isPEM) (regexMatch "[\\x01-\\x08\\x0e-\\x19]" $text) (not (regexMatch "^30(8[0-4]|[0-7])" $hex)) }}
  {{- /* It is neither text nor DER. It may be a store of another kind, or an archive with one in it. */}}
  {{- print "store;" }}
{{- end }}

{{- if .layers }}
  {{- $text = regexReplaceAll "\\\\[nr]" $text "\n" | replace "\\/" "/" }}
  {{- if not $isPEM }}{{ $text = $text | replace "-" "+" | replace "_" "/" }}{{ end }}
  {{- range regexFindAll "[A-Za-z0-9+/]{16}[A-Za-z0-9+/\\s>]{48,}" $text -1 }}
    {{- $digits := nospace . | replace ">" "" }}
    {{- /* One digit alone encodes nothing, and b64dec needs the padding. */}}
    {{- if eq (mod (len $digits) 4) 1 }}{{ $digits = print $digits "A" }}{{ end }}
    {{- $decoded := print $digits (repeat (mod (mul (len $digits) 3) 4 | int) "=") | b64dec }}
    {{- $isWholeFile := and $.isSource (not $isPEM) (gt (mul (len .) 2) (len $text)) }}
    {{- include "trustloom.secretsIn" (dict "data" $decoded "isSource" $isWholeFile "layers" (sub $.layers 1)) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Not empty if a file, given in hex, is a JKS or JCEKS store in which every entry is a trusted certificate.
     Offsets count hex digits, of which a byte has two. */}}
{{- define "trustloom.isJavaTrustStore" -}}
{{- $hex := . }}
{{- $fits := regexMatch "^(feedfeed|cececece)000000020000[0-2]..." $hex }}
{{- $at := 24 }}
{{- range until (ternary (substr 16 24 $hex | print "0x" | int) 0 $fits) }}
  {{- /* An entry is the tag 2, an alias after its length, a time, the type X.509, and the certificate after its length. */}}
  {{- $fits = and $fits (le (add $at 12) (len $hex)) (eq (substr $at (add $at 8 | int) $hex) "00000002") }}
  {{- if $fits }}
    {{- $aliasBytes := substr (add $at 8 | int) (add $at 12 | int) $hex | print "0x" | int }}
    {{- $at = add $at 12 (mul $aliasBytes 2) 16 | int }}
    {{- $fits = and (le (add $at 22) (len $hex)) (eq (substr $at (add $at 14 | int) $hex) "0005582e353039") }}
  {{- end }}
  {{- if $fits }}
    {{- $certificateBytes := substr (add $at 14 | int) (add $at 22 | int) $hex | print "0x" | int }}
    {{- $at = add $at 22 (mul $certificateBytes 2) | int }}
  {{- end }}
{{- end }}
{{- /* Only the checksum may follow. */}}
{{- if and $fits (eq (add $at 40) (len $hex)) }}true{{ end }}
{{- end }}
