<View>
  <Text name="text" value="$text" />
  <Number name="label" toName="text" step="any" />
</View>
<!-- skbayes-al/1/a7e590a3b674 -->
